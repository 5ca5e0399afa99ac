"""The share of a reply's claims that its sources support, by a judge."""

from collections.abc import Callable
from typing import TypeVar

from evals.checks.base import NUMBER, GradedCheck
from evals.checks.classify import Judge, cut_off
from evals.checks.reading.json_values import objects_in
from evals.checks.values import Text, offered, quoted
from evals.core import (
    Chat,
    Doubt,
    JsonObject,
    Message,
    SampleError,
    Score,
    Trajectory,
    closest,
    excerpt,
    excerpt_of_end,
)
from evals.data.fields import fields_at
from evals.data.samples import Row, written
from evals.prompt.judging import ONLY_JSON, claims_question, without_echo
from evals.store.masking import refuse_if_masked

T = TypeVar("T")


class Faithful(GradedCheck):
    """Its value names the field, of the row or from the application, that holds the sources."""

    needs = ()

    value: Text = "passages"
    judge: Judge
    is_preview: bool = False

    async def run(self, sample: Row, trajectory: Trajectory) -> Score:
        if self.is_preview:
            await self.judge([Message.of("user", claims_question(trajectory.text, []))])
            return Score(NUMBER, None)
        refuse_if_masked(sources := self.given(sample, trajectory))
        return await share_supported(self.judge, trajectory.text, sources)

    def given(self, sample: Row, trajectory: Trajectory) -> list[str]:
        """The reply rests on what the application found, whatever the row has."""
        known = offered(sample, trajectory) | trajectory.extras
        given = fields_at(known, [name := self.value.strip("{}")]).get(name)
        if given is None:
            raise SampleError(
                "missing_field",
                f"faithful reads {name}, which neither the row nor the application gave."
                f"{closest(name, known)}",
            )
        return list(map(written, given if isinstance(given, list) else [given]))


async def share_supported(judge: Judge, text: str, sources: list[str]) -> Score:
    chat: Chat = [Message.of("user", claims_question(text, sources))]
    claims, said, doubts = await ask_for_json(judge, chat, _claims, text)
    if claims is None:
        return Score(NUMBER, None, reason=f"The judge listed no claims: {said}", doubts=doubts)
    if not claims:
        return Score(NUMBER, None, reason="The judge found no claim to check.", doubts=doubts)
    lacking = [claim for claim, is_supported in claims if not is_supported]
    reason = f"Not supported: {excerpt(quoted(lacking), 300)}." if lacking else None
    return Score(NUMBER, 1 - len(lacking) / len(claims), reason=reason, doubts=doubts)


def _claims(found: JsonObject) -> list[tuple[str, bool]] | None:
    """None unless every claim has its verdict, since a share of some would be another number."""
    items = found.get("claims")
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        return None
    claims = [(str(item.get("claim")), item.get("supported")) for item in items]
    return claims if all(isinstance(verdict, bool) for _, verdict in claims) else None


async def ask_for_json(
    judge: Judge, chat: Chat, read: Callable[[JsonObject], T | None], reply: str
) -> tuple[T | None, str, tuple[Doubt, ...]]:
    """What `read` finds in the judge's answer or its second try, the end of that, and any doubt.

    An object that the `reply` has too may be a quotation, so it counts only in the second try.
    """
    doubts: tuple[Doubt, ...] = ()
    planted = objects_in(reply)
    while True:
        said = await judge(chat)
        objects = objects_in(without_echo(said.text, reply))
        own = [each for each in objects if doubts or each not in planted]
        found = next((x for x in map(read, reversed(own)) if x is not None), None)
        if found is None and said.was_cut:
            raise cut_off()
        if found is not None or doubts:
            return found, excerpt_of_end(said.text, 240) or "(empty)", doubts
        doubts = (Doubt("asked_again"),)
        again = Message.of("assistant", said.text.strip() or "..."), Message.of("user", ONLY_JSON)
        chat = [*chat, *again]
