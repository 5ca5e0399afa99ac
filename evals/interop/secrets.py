"""Other tools save keys and headers in their logs. This keeps them out of what we show."""

import re
from typing import Any

from evals.util import redaction
from evals.util.secrets import MASK, names_a_secret

#: Nothing here has to be used again, so all that these settings hold is masked.
_MAY_HOLD_SECRETS = re.compile(r"(?i)header|(^|[_-])(key|auth|env|query|pass)$")
#: Python prints a function with its address, which differs in each run.
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+(?=>)")


def shown_settings(value: Any, is_secret: bool = False) -> Any:
    """With each secret masked. `redaction.scrub` masks it too from then on."""
    if isinstance(value, dict):
        return {
            k: shown_settings(
                v, is_secret or names_a_secret(k) or bool(_MAY_HOLD_SECRETS.search(k))
            )
            for k, v in value.items()
        }
    if isinstance(value, list):
        return [shown_settings(item, is_secret) for item in value]
    if is_secret and value and not isinstance(value, bool):
        redaction.register_key(str(value))
        return MASK
    return _ADDRESS.sub("", redaction.scrub(value)) if isinstance(value, str) else value
