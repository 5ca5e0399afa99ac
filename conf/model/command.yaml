# A program that works in each sample's folder. docs/agents.md explains the args.
name: command
api: command
api_key_env: null
args:
  command: null
  env: []
  read: []
