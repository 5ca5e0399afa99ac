"""From a sample's input to a prompt: its validation, the system prompt and few-shot examples."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from evals.core import Chat, InputError, Prompt, Warn, excerpt
from evals.core.spec import Fields
from evals.data.fields import field_at, fields_at, missing_field
from evals.data.filling import AS_TEXT, filled_from
from evals.data.images import with_images
from evals.data.listing import SPLITS
from evals.data.samples import Row, examples_in, required, written
from evals.data.tables import column_key
from evals.prompt.base import as_chat, content_text
from evals.prompt.placeholders import doubled, fill, placeholders
from evals.prompt.references import FILE_URL

_ANSWER_FIELDS = "ideal", "answer", "label", "solution", "explanation", "rationale", "target"
#: Files are often named as law_dev and law_test, and are then of one kind.
_SPLIT = re.compile(f"_(?:{'|'.join(SPLITS)})$")


def input_of(sample: Row, name: str) -> Prompt:
    value = required(sample, name)
    if isinstance(value, str | int | float):
        if not written(value).strip():
            raise InputError(f"'{name}' is empty.")
        return written(value)
    if not isinstance(value, list) or not value or not all(map(_is_message, value)):
        raise InputError(
            f"'{name}' must be text, or a list of messages that each have a role and content; "
            f"it is {excerpt(written(value), 80)}"
        )
    return with_images(value, getattr(sample, "location", "./."))


def filled_in(template: str, sample: Row, name: str) -> Chat:
    """The sample's messages, with the last one made by `eval.args.prompt_template`."""
    chat = input_of(sample, name) if isinstance(sample.get(name), list) else []
    assert isinstance(chat, list)
    content = chat[-1]["content"] if chat else None
    parts = content if isinstance(content, list) else [{"type": "text", "text": content or ""}]
    images = [part for part in parts if part.get("type") != "text"]
    fields = fields_at(sample, placeholders(template)) | dict(sample)
    values = {k: v if isinstance(v, list) else written(v) for k, v in fields.items()}
    if chat:
        values[name] = "\n".join(part["text"] for part in parts if part.get("type") == "text")
    # A question may be in its images or, with an empty input, in its options.
    if not placeholders(template) and not (images or sample.get(name) == ""):
        raise InputError(
            "eval.args.prompt_template uses no field of the row, so every sample would be asked "
            f"the same. A field goes in single braces, as in {{{[*doubled(template), name][0]}}}."
        )
    text = fill(template, values)
    filled = [{"type": "text", "text": text}, *images] if images else text
    return [*chat[:-1], {"role": "user", "content": filled}]


def _is_message(message: object) -> bool:
    if not isinstance(message, dict) or not isinstance(message.get("role"), str):
        return False
    content = message.get("content")
    if isinstance(content, list):
        return all(isinstance(part, dict) and "type" in part for part in content)
    return isinstance(content, str) or "tool_calls" in message


def refuse_file_name(asked: Prompt, name: str) -> None:
    if isinstance(asked, str) and re.fullmatch(rf"{FILE_URL}\S+", asked):
        raise InputError(
            f"'{name}' names a file, which a row cannot read. Put the file's text in its "
            "place or, to send the name itself, add eval.args.verbatim=true."
        )


def system_prompt_for(sample: Row, text: str, fields: Fields) -> str:
    if "{" not in text:
        return text
    # "End with {answer}" describes a reply, and filling it in would give the answer away.
    answers = {*_ANSWER_FIELDS, *map(column_key, fields.paths()["ideal"])}
    for name in (name for name in placeholders(text) if column_key(name) in answers):
        raise InputError(
            f"{{{name}}} in eval.args.system_prompt would tell the model the answer. {AS_TEXT}"
        )
    return filled_from(sample, text, "eval.args.system_prompt")


def with_system_prompt(chat: Chat, text: str) -> Chat:
    """An empty text removes the system message."""
    first = chat[0]
    # A lone system message is the question itself, and a named one is an example.
    replaceable = first["role"] == "system" and len(chat) > 1 and "name" not in first
    rest = chat[1:] if replaceable else chat
    return [{"role": "system", "content": text}, *rest] if text else rest


def as_document(prompt: Prompt, instructions: str = "") -> str:
    """With each example's answer straight after its question, and no chat template."""
    text = instructions
    for message in as_chat(prompt, "user"):
        content = message.get("content")
        if isinstance(content, list) and any(part.get("type") != "text" for part in content):
            raise InputError("a model that continues plain text takes no images.")
        is_answer = "assistant" in (message.get("name") or message["role"])
        text += (gap_after(text) if is_answer else ("\n\n" if text else "")) + content_text(content)
    return text


def gap_after(text: str) -> str:
    return " " if text[-1:].strip() else ""


class _Example(NamedTuple):
    """One row of the pool, as it goes into a prompt."""

    messages: Chat
    #: None for a row that has its messages written out.
    identity: object


class FewShot:
    """Puts the first examples of a pool before a question, but never the sample itself."""

    def __init__(
        self,
        args: Any,
        messages_of: Callable[[Row], Chat],
        identity_of: Callable[[Row], object],
        *,
        reads_chats: bool,
        is_verbatim: bool,
    ) -> None:
        """`args` are those of the task."""
        pool, count, self._shared_field = args.few_shot_jsonl, args.num_few_shot, args.few_shot_by
        if not pool:
            raise InputError(
                f"num_few_shot={count} needs examples: add eval.args.few_shot_jsonl=FILE. "
                "It may be the samples' own file."
            )
        self._pool, self._count = pool, count
        self._messages_of, self._identity_of = messages_of, identity_of
        self._rows = examples_in(pool, args, list(filter(None, [self._shared_field])))
        self._rows.reads_chats, self._is_verbatim = reads_chats, is_verbatim
        self._examples: dict[int, _Example] = {}
        if len(self._rows) < count:
            raise InputError(f"num_few_shot={count}, but {pool} has {len(self._rows)} examples.")

    def _example(self, index: int) -> _Example:
        if index not in self._examples:
            row = self._rows[index]
            try:
                if not isinstance(row, dict):
                    raise InputError("an example is a JSON object.")
                if isinstance(row.get("sample"), list):
                    example = _Example(as_chat(input_of(row, "sample"), "user"), None)
                else:
                    example = _Example(self._messages_of(row), self._identity_of(row))
            except InputError as error:
                raise InputError(f"its example {self._rows.where(index)}: {error}") from None
            self._examples[index] = example
        return self._examples[index]

    def _kind(self, row: Row) -> str:
        try:
            return _SPLIT.sub("", written(field_at(row, self._shared_field)))
        except LookupError:
            problem = missing_field(row, self._shared_field)
            raise InputError(f"eval.args.few_shot_by: {problem}") from None

    @functools.cached_property
    def _of_each_kind(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for index, row in enumerate(self._rows):
            try:
                found.setdefault(self._kind(row if isinstance(row, dict) else {}), []).append(index)
            except InputError as error:
                raise InputError(f"its example {self._rows.where(index)}: {error}") from None
        return found

    def add_to(self, chat: Chat, sample: Row, warn: Warn) -> Chat:
        chosen, which = [], ""
        indices: Sequence[int] = range(len(self._rows))
        if self._shared_field:
            indices = self._of_each_kind.get(kind := self._kind(sample), [])
            which = f"whose {self._shared_field} is {excerpt(kind, 60)}, "
        for index in indices:
            messages, identity = self._example(index)
            if identity is None:
                asked = chat[-1].get("content")
                if any(message.get("content") == asked for message in messages[:-1]):
                    if not self._is_verbatim:
                        continue
                    # It is shown all the same, so that the score compares with openai/evals'.
                    where = self._rows.where(index)
                    warn(f"The example at {where} leaks a sample's own answer.", "leak")
            elif identity == self._identity_of(sample):
                continue
            chosen.append(messages)
            if len(chosen) == self._count:
                return [*chat[:-1], *(m for messages in chosen for m in messages), chat[-1]]
        raise InputError(
            f"num_few_shot={self._count}, but {self._pool} has only {len(chosen)} examples "
            f"{which}besides this sample."
        )
