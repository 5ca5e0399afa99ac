# A folder and the tool bash, in a sandbox. docs/agents.md explains the args.
name: shell
class: evals.environments.shell:Shell
args:
  sandbox: bubblewrap
  root: null
  programs: []
  timeout: 60
  setup_timeout: 600
  memory_mb: 2048
  disk_mb: 512
  processes: 256
  max_output: 16000
  max_open: 500
