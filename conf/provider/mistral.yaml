base_url: https://api.mistral.ai/v1
api_key_env: MISTRAL_API_KEY
token_limit_field: max_tokens
price_list: mistral
# Its name for seed is random_seed.
unsupported_params: [seed, logit_bias]
conversation:
  example_roles: true
  one_system_message: true
  needs_user_message: true
