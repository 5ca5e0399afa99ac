name: tools
class: evals.agents.tool_loop:ToolLoop
args:
  functions: []
  mcp: []
  max_turns: 10
  timeout: 60
  max_seconds: 600
  max_connections: 4
