# The address follows from the region, and the API from the model's maker.
cloud: aws
api_key_env: null
token_limit_field: max_completion_tokens
price_list: aws
conversation:
  example_roles: true
  one_system_message: true
  needs_user_message: true
