"""What is a secret. Every config, log, cache and message goes by this one rule.

A secret is a value that is named like one, be it a variable, a setting, a header or a field; or a
part of a text that is shaped like one, such as a URL's password.
"""

import functools
import os
import re
from collections.abc import Iterator

MASK = "***"

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
#: These tokens are a tokenizer's or a list's.
_OTHER_TOKEN = re.compile(
    r"(^|_)(eos|bos|pad|unk|sep|cls|mask|special|start|begin|end|stop|first|last|next|top|max|per"
    r"|page|answer|target)_token$"
)
_NAME = re.compile(
    r"(pass_?(word|wd|phrase)|secret|token|authorization|cookies?|credentials?|_(pwd|pass|jwt)"
    r"|^(pwd|jwt|bearer)|(api|secret|access|private|auth|signing|subscription)_?key)$"
)
#: A service may name its header in many ways, which would be too wide a rule for other names.
_HEADER = re.compile(r"(?i)key|token|secret|auth|cookie|password|signature|credential")
#: Each has what goes before the secret and what goes after it.
IN_A_URL = [
    re.compile(pattern)
    for pattern in (
        r"(://[^/\s:]*:)[^/\s]+(@)",
        r"(://[^/\s:]*:)(?![0-9]+\s)[^/\s@]*+(?: [^/\s@]++){1,9}(@)",
        # A password may hold a slash, but what follows a host and its port is a path.
        r"(://(?!(?:localhost|[^/\s:@]*[.\[][^/\s@]*):\d+/)[^/\s:@]*:)[^/\s@]*/[^\s@]{0,200}(@)",
        # A token stands as the user, alone or before a password that is only a filler.
        r"(https?://)[^/\s:@]+(:?@)",
        r"(https?://)[^/\s:@]{20,}(:[^/\s]*@)",
        r"(?i)([?&][\w-]*(?:key|token|sig|signature|password|secret|credential)=)[^&\s'\"]+()",
        r"(?i)([?&](?:code|auth|pwd|jwt)=)[^&\s'\"]{6,}()",
    )
]
#: In prose, only these shapes are sure to be passwords. What the others find must look random.
_PASSWORDS = [
    re.compile(r"""://[^/\s:@]*:([^/\s"]+)@(?=[\w\[])"""),
    re.compile(r"""://[\w%+-]*:(?![0-9]+/)([^/\s@"]*/[^\s@"]{0,200})@(?=[\w\[])"""),
    re.compile(r"""(?i)authorization["']?[:=] ?["']?(?:bearer|basic|token) ([\w.~+/-]*\w=*)"""),
]
_KEYS = [
    re.compile(r"https?://([^/\s:@]{20,})[:@]"),
    re.compile(r"(?i)\bbearer ([\w.~+/-]*\w=*)"),
    re.compile(r"(?<![\w-])((?:sk-|hf_)[\w-]{16,})"),
    re.compile(r"""(?i)[?&](?:[\w-]{0,40}(?:key|sig|signature)|auth)=([^&\s'"]+)"""),
]
_NAMED = re.compile(r"""(?<![\w-])([\w-]{3,60})(?=["']?(?:=|: ?)["']?([^\s"',;&)}]{8,500}))""")
_OPTION = re.compile(r"""(?<!\S)--([\w-]{3,60})(?=[ =]["']?([^\s"'-][^\s"']*))""")
_CUES = "://", "bearer", "sk-", "hf_", "pass", "pwd", "secret", "key", "author", "cookie", "credent"
#: What manuals and defaults have in a secret's place.
_PLACEHOLDER = re.compile(
    r"(?i:pass(word)?|(my|your)?[_-]?(password|secret|token|(api[_-]?)?key)([_-]?here)?|postgres"
    r"|changeme|example|default|dummy|none|null|empty|true|false|enabled|disabled|required|x+)"
    r"|[$%]?[{<\[(].*[}>\])]s?|\$[A-Z_]+|YOUR_[A-Z_]+|.*\*\*\*.*"
)
_MIXED = re.compile(r"(?=.*[0-9])(?=.*[A-Za-z])[\w.~+/=%-]{8,}", re.ASCII)
#: A shorter secret is masked only where its name or its shape shows it, since any text may have it.
SHORTEST = 6


@functools.lru_cache(maxsize=4096)
def names_a_secret(name: str, *, is_header: bool = False) -> bool:
    words = "_".join(_WORD.findall(name)).lower()
    if is_header and _HEADER.search(name):
        return True
    return bool(_NAME.search(words)) and not _OTHER_TOKEN.search(words)


def is_placeholder(text: str) -> bool:
    return not text.strip() or bool(_PLACEHOLDER.fullmatch(text))


def looks_random(text: str) -> bool:
    """True if no ordinary text would hold it by chance."""
    is_long = len(text) >= 16 and re.fullmatch(r"[\w~+/=-]+", text, re.ASCII)
    return bool(is_long or _MIXED.fullmatch(text)) and not is_placeholder(text)


def may_hold_a_secret(text: str) -> bool:
    """A quick look, at prose or at JSON. Nearly every event counts its `tokens`."""
    text = text.lower()
    return any(cue in text for cue in _CUES) or text.count("token") > text.count("tokens")


def spans_in(text: str) -> Iterator[tuple[int, int]]:
    """Where the text has something that is shaped like a secret. They may overlap."""
    if text.startswith("data:") or not may_hold_a_secret(text):
        return
    for found in (found for shape in _PASSWORDS for found in shape.finditer(text)):
        if not is_placeholder(found[1]):
            yield found.span(1)
    for found in (found for shape in _KEYS for found in shape.finditer(text)):
        if looks_random(found[1]):
            yield found.span(1)
    for found in _NAMED.finditer(text):
        if names_a_secret(found[1]) and _MIXED.fullmatch(found[2]):
            yield found.span(2)
    for found in _OPTION.finditer(text):
        if names_a_secret(found[1]) and not is_placeholder(found[2]):
            yield found.span(2)


def shaped_in(text: str) -> Iterator[str]:
    return (text[start:end] for start, end in spans_in(text))


def in_environment() -> Iterator[str]:
    """An application reads its own keys and addresses, and may repeat them anywhere."""
    for name, value in ((name, value.strip()) for name, value in os.environ.items()):
        yield from shaped_in(value)
        is_a_place = value.startswith(os.sep) and os.path.lexists(value)
        is_named = names_a_secret(name) or (name.upper().endswith("_KEY") and looks_random(value))
        if is_named and not (is_a_place or name == "PWD"):
            yield value
