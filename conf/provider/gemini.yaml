base_url: https://generativelanguage.googleapis.com/v1beta/openai
api_key_env: GEMINI_API_KEY
token_limit_field: max_tokens
price_list: google
# Gemini ignores these from 3.6 Flash and 3.5 Flash-Lite on.
unsupported_params: [temperature, top_p, top_k]
conversation:
  example_roles: true
  one_system_message: true
  needs_user_message: true
