base_url: https://api.deepseek.com
api_key_env: DEEPSEEK_API_KEY
token_limit_field: max_tokens
price_list: deepseek
# It heeds temperature only with thinking turned off.
unsupported_params: [n, temperature, frequency_penalty, presence_penalty]
conversation:
  example_roles: true
  one_system_message: true
  needs_user_message: true
