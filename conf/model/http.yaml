# Your own service. docs/applications.md explains the args.
name: http
api: http
api_key_env: null
args:
  url: null
  body: null
  headers: {}
  reply: null
