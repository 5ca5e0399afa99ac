# Your own function. The id is module:function.
api: python
api_key_env: null
