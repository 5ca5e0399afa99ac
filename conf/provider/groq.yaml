base_url: https://api.groq.com/openai/v1
api_key_env: GROQ_API_KEY
token_limit_field: max_completion_tokens
price_list: groq
unsupported_params: [n, frequency_penalty, presence_penalty, logit_bias, logprobs, top_logprobs]
conversation:
  example_roles: true
  one_system_message: true
  needs_user_message: true
