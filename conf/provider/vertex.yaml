# The address follows from the project and the location, and the API from the model's maker.
cloud: google
api_key_env: null
token_limit_field: max_tokens
price_list: google
conversation:
  example_roles: true
  one_system_message: true
  needs_user_message: true
