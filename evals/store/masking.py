"""Secrets in what a run stores: its log, its cache, its batches' results and its rows.

A record lists the stand-ins that it was given, so that it is known to be masked. They are put back
before its reply is used again. One that cannot be put back is lost, and that reply is never graded.
"""

import functools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from evals.core import InputError, JsonObject, SampleError, excerpt
from evals.util import jsonio, redaction, secrets
from evals.util.redaction import STAND_IN, map_text
from evals.util.secrets import MASK

MASKED = "masked"
_ROW = "row"

#: The parts of an event that a model wrote. A password that it makes up there is no secret.
_WRITTEN = frozenset(
    {"sampled", "completions", "reasoning", "logprobs", "tool_calls", "arguments", "metadata"}
    | {"attributes", "picked", "answer", "extracted", "reply_a", "example", "reason", "checks"}
)
#: These are never read back, and `params` has the config's own stand-ins.
_ASKED = ("prompt", "params", "asked_with")
#: So much of a secret tells it from other text, where an excerpt has cut it.
_PIECE = 12

#: By stand-in, each secret that this process has masked or found. None if it is lost.
_secrets: dict[str, str | None] = {}
_WORD = re.compile(r"[\w.~+/=!#$%^&*-]{6,}")
#: The few of them that splitting a text into words would not find.
_no_words: set[str] = set()


def _stand_in(secret: str) -> str:
    if len(secret) >= secrets.SHORTEST and not _WORD.fullmatch(secret):
        _no_words.add(secret)
    _secrets[mark := redaction.stand_in(secret)] = secret
    return mark


@dataclass
class Masker:
    """Masks the events of one sample, and learns the secrets that only this sample meets."""

    _own: set[str] = field(default_factory=set)
    _made_up: set[str] = field(default_factory=set)

    def learn(self, value: object) -> None:
        for name, text in _texts(value):
            named = [text] if secrets.names_a_secret(name) and secrets.looks_random(text) else []
            for secret in {*named, *secrets.shaped_in(text)} - self._made_up:
                _stand_in(secret)
                if len(secret) >= secrets.SHORTEST:
                    self._own |= secrets.in_json(secret)

    def saved(self, line: JsonObject) -> tuple[JsonObject, str]:
        """The event as it may be stored, and as JSON."""
        text = jsonio.dumps(line)
        return (line, text) if self.is_clean(text) else self.masked(text)

    def is_clean(self, text: str) -> bool:
        """A quick look at an event's JSON."""
        known = redaction.known() | self._own
        return not (MASK in text or secrets.may_hold_a_secret(text) or _may_have_any(text, known))

    def masked(self, text: str) -> tuple[JsonObject, str]:
        line = json.loads(text)
        if "data" not in line:
            known = redaction.known() | self._own
            line = map_text(line, lambda _, each: redaction.replaced(each, known, _stand_in))
            return line, jsonio.dumps(line)
        line["data"] = self._masked(line["data"], is_a_call="call" in line)
        if MASK in (text := jsonio.dumps(line["data"])):
            line[MASKED] = sorted({mark for mark in STAND_IN.findall(text) if mark in _secrets})
        return line, jsonio.dumps(line)

    def _masked(self, data: object, *, is_a_call: bool) -> object:
        parts = data if isinstance(data, dict) else {"": data}
        if "extras" in parts:
            parts = parts | {"extras": self._masked_beyond_texts(parts["extras"])}
        self.learn({name: part for name, part in parts.items() if name not in _WRITTEN})
        known = redaction.known() | self._own
        written = _texts([parts[name] for name in parts.keys() & _WRITTEN])
        self._made_up |= {each for _, text in written for each in secrets.shaped_in(text)} - known

        def in_any(name: str, text: str) -> str:
            text = redaction.replaced(text, known, _stand_in)
            return text if is_a_call else _without_pieces(text, known)

        def in_given(name: str, text: str) -> str:
            if secrets.names_a_secret(name) and not secrets.is_placeholder(text):
                return _stand_in(text)
            is_prose = name not in ("message", "traceback")
            return redaction.without_shapes(
                in_any(name, text), self._unless_made_up, is_prose=is_prose
            )

        masked = {
            name: map_text(part, in_any if name in (*_WRITTEN, *_ASKED[1:]) else in_given, name)
            for name, part in parts.items()
        }
        return masked if isinstance(data, dict) else masked[""]

    def _masked_beyond_texts(self, value: object, name: str = "") -> object:
        """An application may have a secret as a mapping's key, or a password as a number."""
        if isinstance(value, dict):
            return {
                for_display(key): self._masked_beyond_texts(item, key)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self._masked_beyond_texts(item, name) for item in value]
        if type(value) is int and secrets.names_a_password(name):
            return _stand_in(str(value)) + redaction.AS_A_NUMBER
        return value

    def _unless_made_up(self, text: str) -> str:
        return text if text in self._made_up else _stand_in(text)

    def restored(self, line: JsonObject, given: object) -> tuple[JsonObject, set[str]]:
        """A call's data with its secrets, and the names of the parts in which some are lost.

        `given` is what the call is asked with now, where its secrets may be found again.
        """
        data = line["data"]
        if MASKED not in line:
            return data, {
                name
                for name in ("sampled", "completions", "tool_calls")
                if _has_old_mask(data.get(name))
            }
        self.learn(given)
        self._own |= {x for x in _found(line[MASKED]) if len(x) >= secrets.SHORTEST}
        own = {
            name: unmasked(part, line[MASKED]) for name, part in data.items() if name not in _ASKED
        }
        return data | own, {
            name for name, part in own.items() if has_lost_secret(part, line[MASKED])
        }


def for_display(text: str) -> str:
    """As the log has it. A text is masked before it is cut, since a piece would not be known."""
    return redaction.without_shapes(
        redaction.replaced(text, redaction.known(), _stand_in), _stand_in
    )


def unmasked(value: Any, marks: Iterable[str] | None) -> Any:
    """With each secret that can be found. `marks` is its record's list of them."""
    if not marks:
        return value
    found = {redaction.stand_in(secret): secret for secret in _found(marks)}

    def put_back(name: str, text: str) -> Any:
        if (mark := text.removesuffix(redaction.AS_A_NUMBER)) != text and found.get(
            mark, ""
        ).isdigit():
            return int(found[mark])
        return STAND_IN.sub(lambda each: found.get(each[0], each[0]), text)

    return _with_keys(map_text(value, put_back), lambda key: put_back("", key))


def _with_keys(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {change(key): _with_keys(item, change) for key, item in value.items()}
    return [_with_keys(item, change) for item in value] if isinstance(value, list) else value


def has_lost_secret(value: object, marks: Iterable[str] | None) -> bool:
    """For what `unmasked` gave. A record with no list is from before there were any."""
    if marks is None:
        return _has_old_mask(value)
    text = str(value)
    return any(mark in text for mark in marks)


def refuse_if_masked(value: object) -> None:
    """For what a check is about to read of a reply's extra data."""
    marks = STAND_IN.findall(str(value))
    if any(_secrets.get(mark, "") is None for mark in marks):
        raise lost_secret()


def lost_secret() -> SampleError:
    return SampleError(
        "masked_reply",
        "The saved reply had a secret, which was masked, so it cannot be graded. Put the secret "
        "back in an environment variable, or ask again with rerun=.",
    )


def without_met_secrets(line: str) -> str:
    """For a line of a batch's results, which comes when its sample is not running."""
    words = {word.rstrip(".") for word in _WORD.findall(line)}
    known = redaction.known() | {word for word in words if _secrets.get(redaction.stand_in(word))}
    known |= _no_words
    if not (MASK in line or _may_have_any(line, known)):
        return line
    try:
        value = dict(jsonio.loads(line))
    except (ValueError, TypeError):
        return redaction.replaced(line, known, _stand_in)
    text = jsonio.dumps(map_text(value, lambda _, each: redaction.replaced(each, known, _stand_in)))
    marks = sorted({mark for mark in STAND_IN.findall(text) if mark in _secrets})
    return jsonio.dumps(json.loads(text) | {MASKED: marks})


def saved_row(row: object) -> str:
    """A row that has no file of its own, as JSON. Its fields' names are the user's data."""
    text, marks = jsonio.dumps(row), set[str]()
    if not (secrets.may_hold_a_secret(text) or _may_have_any(text, redaction.known())):
        return text

    def by(secret: str) -> str:
        marks.add(mark := redaction.kept(secret))
        return mark

    def change(name: str, each: str) -> str:
        return redaction.without_shapes(redaction.replaced(each, redaction.known(), by), by)

    row = map_text(json.loads(text), change)
    return jsonio.dumps({MASKED: sorted(marks), _ROW: row}) if marks else text


def is_masked_row(line: str) -> bool:
    return line.startswith(f'{{"{MASKED}": ["{MASK}')


def restored_row(line: str) -> str:
    saved = json.loads(line)
    if has_lost_secret(row := unmasked(saved[_ROW], saved[MASKED]), saved[MASKED]):
        raise InputError(
            f"A row was saved without its secret ({excerpt(jsonio.dumps(saved[_ROW]), 200)}). Put "
            "the secret in any environment variable, or pass the rows again."
        )
    return jsonio.dumps(row) + "\n"


def _found(marks: Iterable[str]) -> Iterator[str]:
    if missing := {mark for mark in marks if _secrets.get(mark) is None}:
        _secrets.update(dict.fromkeys(missing))
        for value in redaction.candidates():
            if (mark := redaction.stand_in(value)) in missing:
                _secrets[mark] = value
                redaction.register_key(value)
    return filter(None, map(_secrets.get, marks))


def _texts(value: object) -> list[tuple[str, str]]:
    """Each with its name."""
    found: list[tuple[str, str]] = []

    def note(name: str, text: str) -> str:
        found.append((name, text))
        return text

    map_text(value, note)
    return found


def _may_have_any(text: str, known: Iterable[str]) -> bool:
    """`text` is JSON, in which a secret's quotes and accents may be escaped."""
    return any(piece in text for secret in known for piece in _cues(secret))


@functools.lru_cache(maxsize=1024)
def _cues(secret: str) -> set[str]:
    pieces = secret[:_PIECE], secret[-_PIECE:]
    return {json.dumps(each, ensure_ascii=way)[1:-1] for each in pieces for way in (True, False)}


def _without_pieces(text: str, known: Iterable[str]) -> str:
    for secret in (each for each in known if len(each) > _PIECE and "..." in text):
        for size in range(len(secret) - 1, _PIECE - 1, -1):
            text = text.replace(f"{secret[:size]}...", MASK).replace(f"...{secret[-size:]}", MASK)
    return text


def _has_old_mask(value: object) -> bool:
    """Format 1 began by writing three stars for a key. Markdown's make a rule, or come in pairs."""
    markdown = r"(?<=\n\n)\*{3,}+(?=\n)|(?<![\w*])\*\*\*(?=[^\s*])[^*\n]++(?<=\S)\*\*\*(?![\w*])"
    markdown += r"|(?<![\w*])\*\*(?=\w)[^*\n]++\*[^*\n]++\*\*\*"
    return any(MASK in re.sub(markdown, "", text) for _, text in _texts(value))
