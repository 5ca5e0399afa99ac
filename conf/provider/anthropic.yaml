base_url: https://api.anthropic.com/v1
api: messages
api_key_env: ANTHROPIC_API_KEY
price_list: anthropic
# The rest is for model.api=chat, which is Anthropic's layer for OpenAI's clients.
token_limit_field: max_tokens
unsupported_params:
  [n, reasoning_effort, seed, frequency_penalty, presence_penalty, logit_bias, logprobs, top_logprobs]
conversation:
  example_roles: true
  one_system_message: true
  needs_user_message: true
