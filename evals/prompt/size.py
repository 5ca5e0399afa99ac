"""Roughly how many tokens a prompt has. No one tokenizer fits every model."""

import math

_BYTES_A_TOKEN = 4
_TOKENS_A_MESSAGE = 4
_TOKENS_AN_IMAGE = 800


def tokens_in(value: object) -> int:
    if isinstance(value, list):
        return sum(map(tokens_in, value))
    if isinstance(value, dict):
        if "image_url" in value or value.get("type") == "image":
            return _TOKENS_AN_IMAGE
        rest = [item for key, item in value.items() if key != "role"]
        return tokens_in(rest) + (_TOKENS_A_MESSAGE if "role" in value else 0)
    return math.ceil(len(str(value or "").encode(errors="replace")) / _BYTES_A_TOKEN)
