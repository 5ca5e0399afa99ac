base_url: https://api.x.ai/v1
api_key_env: XAI_API_KEY
token_limit_field: max_completion_tokens
price_list: x-ai
unsupported_params: [logprobs, top_logprobs, top_k, verbosity]
conversation:
  example_roles: true
  one_system_message: true
  needs_user_message: true
