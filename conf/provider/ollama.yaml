# It ignores max_completion_tokens.
base_url: http://localhost:11434/v1
api_key_env: null
token_limit_field: max_tokens
unsupported_params: [tool_choice, logit_bias]
conversation:
  example_roles: true
  one_system_message: true
  needs_user_message: true
