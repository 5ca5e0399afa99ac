"""Asking each turn of a row, and holding each reply to its checks."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator

from evals.checks.base import Check, pass_or_fail
from evals.checks.classify import JUDGE_DEFAULTS
from evals.checks.offered import offered
from evals.checks.python import OwnFunction
from evals.checks.rubric import MeetsRubric
from evals.checks.tool_call import SameCalls
from evals.core import (
    BadPart,
    Chat,
    InputError,
    JsonObject,
    PartPath,
    Prompt,
    Reply,
    Score,
    is_under_test,
    reply_in,
    total,
)
from evals.core.spec import setting
from evals.data.filling import refuse_doubled
from evals.data.samples import Row, is_blank
from evals.data.tables import column_key
from evals.elsuite.code import SandboxArgs
from evals.elsuite.template import Template
from evals.engine.scope import current_scope
from evals.prompt.base import as_chat
from evals.prompt.placeholders import placeholders
from evals.prompt.references import names_a_file
from evals.record import RecorderBase, record_event, record_metrics
from evals.sandbox import Sandbox
from evals.store.tally import CHECK_PREFIX, CHECKS_HASH, PASSED
from evals.tasks.checks.cases import Turn, turns_of
from evals.tasks.checks.entries import ROW_OPTIONS, CheckMaker
from evals.tasks.checks.kinds import COLUMN_KINDS
from evals.tasks.checks.lint import review_answers, review_fields, review_placeholders
from evals.tasks.checks.named import NamedCheck
from evals.util import jsonio
from evals.util.fingerprint import fingerprint


def _entries(given: object) -> object:
    is_json = isinstance(given, str) and given.lstrip().startswith(("[", "{"))
    entries = jsonio.if_text(given) if is_json else given
    return entries if isinstance(entries, list) else [] if entries is None else [entries]


class ChecksArgs(SandboxArgs):
    """The checks that every row gets."""

    checks: Annotated[list[Any], BeforeValidator(_entries)] = setting(
        [], "Checks for every row, besides its own. Only these may be `python`."
    )


class _Result(NamedTuple):
    """What one check said."""

    name: str
    score: Score
    #: Counted from 1, in a row that has several.
    turn: int | None


class Checks(Template):
    """Each reply passes all the checks of its row."""

    Args = ChecksArgs
    is_stateless = True
    takes_judge = True
    graded_fields = ()

    def _make_check(self, **given: object) -> Check:
        run, args = self._run, self.args
        if "rival1" in run.options.models:
            raise InputError("Checks takes one model. Compare several with -m.")
        self._judge = self.completion_fns[1] if self.completion_fns[1:] else None
        self._maker = CheckMaker(
            self._ask_judge if self._judge else None,
            run.options.functions,
            lambda: Sandbox(args.sandbox, run),
            unwrap=args.unwrap,
            is_preview=bool(run.guards.preview),
        )
        self._for_every_row: list[NamedCheck] = []
        for place, entry in enumerate(args.checks, 1):
            try:
                self._for_every_row += self._maker.from_config(entry)
            except InputError as error:
                raise InputError(f"eval.args.checks, item {place}: {error}") from None
        tested = [model.backend for model in run.participants if is_under_test(model.role)]
        self._is_application = any(backend.is_application for backend in tested)
        mapped = args.fields.paths()
        used = [
            *(path for paths in mapped.values() for path in paths),
            args.group_by,
            args.cluster_by,
        ]
        used += placeholders("" if args.verbatim else args.system_prompt or "")
        used += [run.reply_field, *placeholders(args.prompt_template or "")]
        used += [name for backend in tested for name in backend.row_fields]
        self._data_fields = {key for name in used if name for key in (name, column_key(name))}
        self._data_fields -= mapped.keys() & COLUMN_KINDS
        run.grading_fields |= {"checks", *COLUMN_KINDS, *ROW_OPTIONS} - self._data_fields
        return Check()

    def _ask_judge(self, chat: Chat) -> Reply:
        assert self._judge
        return reply_in(self._judge(list(chat), **JUDGE_DEFAULTS))

    def wanted_fields(self) -> list[str]:
        return [
            *super().wanted_fields(),
            "turns",
            "checks",
            "ideal",
            "tools",
            *COLUMN_KINDS,
            *ROW_OPTIONS,
        ]

    def _gist(self, sample: Any) -> tuple[object, object] | None:
        turns = turns_of(sample, self._data_fields)
        asked = [turn.row.get("input") for turn in turns]
        entries = [[entry.value for entry in turn.entries] for turn in turns]
        entries.append(
            [[name, sample[name]] for name in ROW_OPTIONS if not is_blank(sample.get(name))]
        )
        return (
            None if is_blank(asked[-1]) else (asked[-1], [asked[:-1], entries, sample.get("ideal")])
        )

    def _check_names(self, sample: Any) -> set[str]:
        turns = turns_of(sample, self._data_fields)
        return {c.name for turn in turns for c, _ in self._checks_on(turn, is_last=False)}

    def _grading_facts(self) -> JsonObject:
        checks = (named.check for named in self._for_every_row)
        sources = [fingerprint(c.function) for c in checks if isinstance(c, OwnFunction)]
        return {CHECKS_HASH: jsonio.digest(sorted(sources))} if sources else {}

    # Before anything is sent

    def check(self, sample: Row) -> None:
        turns = turns_of(sample, self._data_fields)
        review_fields(sample, self._data_fields, self._run.warn)
        checks = [self._checks_on(turn, is_last=turn is turns[-1]) for turn in turns]
        for turn, on_turn in zip(turns, checks, strict=True):
            self.prompt(turn.row)
            entries = [*(entry.value for entry in turn.entries), *self.args.checks]
            review_placeholders(turn.row, entries, self._run.warn)
            for check, path in on_turn:
                with _at(path):
                    self._validate_check(check, turn.row)
        self._tools(sample)
        if not any(checks):
            raise InputError(
                "the row has no check. Give it 'checks' or a column such as 'contains', or give "
                "eval.args.checks." + " To grade its ideal, use eval=exact." * ("ideal" in sample)
            )
        every_check = [check for on_turn in checks for check, _ in on_turn]
        review_answers(sample, every_check, self._data_fields, self._run.warn)
        if turns[1:] and self._run.reply_field:
            raise InputError("model=recorded has one reply for a row, so it cannot answer turns.")

    def _checks_on(self, turn: Turn, *, is_last: bool) -> list[tuple[NamedCheck, PartPath]]:
        checks = []
        for entry, path in turn.entries:
            with _at(path):
                checks += [(check, path) for check in self._maker.from_row(entry, turn.row)]
        return checks + [(check, ()) for check in self._for_every_row * is_last]

    def _validate_check(self, named: NamedCheck, row: Row) -> None:
        named.validate_sample(row, self._run.warn)
        if not isinstance(named.check, MeetsRubric):
            return
        if not self.args.verbatim:
            refuse_doubled(row, named.check.value, "the rubric", any_name=True)
            if names_a_file(named.check.value):
                raise InputError(
                    f"the rubric {named.check.value} names a file, which a row cannot read. Put "
                    "the file's text in its place, or name the file in eval.args.checks."
                )
        # Only an application can return more than the row has.
        if self._is_application:
            return
        if problem := named.check.lacking(offered(row, Reply([""]))):
            raise InputError(problem)

    def _tools(self, sample: Row) -> JsonObject:
        """The request parameter that offers the row's tools. An application has its own."""
        if self._is_application or is_blank(sample.get("tools")):
            return {}
        return {"tools": SameCalls().offered_tools(sample)}

    # Ask and grade

    def eval_sample(self, sample: Row, rng: random.Random) -> None:
        turns = turns_of(sample, self._data_fields)
        replies, results = self._converse(turns, self._tools(sample)), []
        checks = [self._checks_on(turn, is_last=turn is turns[-1]) for turn in turns]
        if reason := self._why_unanswered():
            names = dict.fromkeys(check.name for on_turn in checks for check, _ in on_turn)
            return _record([_Result(n, pass_or_fail(False, reason), None) for n in names], "")
        throughout = [c for c, at in checks[-1] if c.check.is_prohibition and at[:1] != ("turns",)]
        for number, (turn, on_turn, reply) in enumerate(
            zip(turns, checks, replies, strict=True), 1
        ):
            own = [check for check, _ in on_turn] + (throughout if turn is not turns[-1] else [])
            for name, score in self._scores(own, turn.row, reply):
                self._record_doubts(score.doubts, reply.text)
                results.append(_Result(name, score, number if turns[1:] else None))
        _record(results, replies[-1].text)

    def _converse(self, turns: list[Turn], tools: JsonObject) -> list[Reply]:
        """No judge is asked on the way, so that nothing interrupts a service's conversation."""
        replies: list[Reply] = []
        history: Chat = []
        for turn in turns:
            if history:
                prompt: Prompt = history + as_chat(self.question(turn.row), "user")
            else:
                prompt = self.prompt(turn.row)
            replies.append(reply := self._answer(prompt, tools))
            if self._why_unanswered():
                break
            history = [*reply.details["messages"], {"role": "assistant", "content": reply.text}]
        if all(reply.tool_calls is None for reply in replies):
            return replies
        return [replace(reply, tool_calls=reply.tool_calls or []) for reply in replies]

    def _answer(self, prompt: Prompt, params: JsonObject) -> Reply:
        """With the time, the cost and the tool calls of all that was asked on the way to it."""
        heard: list[Reply] = []
        if trial := current_scope().trial:
            trial.heard = heard
        reply = reply_in(self.completion_fn(prompt, **self._params, **params))
        heard = heard or [reply]
        calls = [call for each in heard for call in each.tool_calls or []] or reply.tool_calls
        could_call = (
            e.tool_calls is not None or "tools" in e.details.get("params", ()) for e in heard
        )
        details = {
            "messages": as_chat(prompt, self.args.text_role),
            "extras": heard[-1].extras,
            "cost_usd": None if self._run.reply_field else total(e.cost_usd for e in heard),
            "asides": [each.text for each in heard[:-1] if each.tool_calls],
        }
        seconds = total(each.details.get("seconds", each.latency) for each in heard)
        calls = calls or ([] if params or any(could_call) else None)
        return replace(reply, latency=seconds, tool_calls=calls, details=details)

    def _scores(
        self, checks: list[NamedCheck], row: Row, reply: Reply
    ) -> Iterator[tuple[str, Score]]:
        part: str | None = reply.text
        if self._run.guards.preview:
            # A user's function is not run on a stand-in, and only a judge costs anything.
            checks = [each for each in checks if isinstance(each.check, MeetsRubric)]
        elif self.args.extract is not None and not all(c.check.is_prohibition for c in checks):
            part = self._graded_part(row, reply.text)
        for check in checks:
            if check.check.is_prohibition:
                said = "\n".join(filter(None, [*reply.details["asides"], reply.text]))
                yield check.name, check(row, replace(reply, texts=[said]))
            elif part is None:
                reason = "The pattern of eval.args.extract matches nothing in the reply."
                yield check.name, pass_or_fail(False, reason)
            else:
                yield check.name, check(row, replace(reply, texts=[part]))

    def aggregate(self, recorder: RecorderBase) -> JsonObject:
        """`passed` is there even if no row has it, so that no other metric stands in for it."""
        return {PASSED: None} | dict(sorted(recorder.tally.means().items()))


@contextmanager
def _at(path: PartPath) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise BadPart(str(error), path) from None


def _record(results: list[_Result], reply: str) -> None:
    """One failure fails a row or a name. Short of that, an unscored check leaves it open."""
    values: dict[str, list[float | None]] = {PASSED: [result.score.value for result in results]}
    for name, score, _ in results:
        values.setdefault(CHECK_PREFIX + name, []).append(score.value)
    scores = {
        name: 0.0 if 0 in each else None if None in each else 1.0 for name, each in values.items()
    }
    logged = [
        {
            "name": name,
            "passed": None if score.value is None else score.correct,
            "reason": score.reason,
            **({"turn": turn} if turn else {}),
        }
        for name, score, turn in results
    ]
    record_event("judged", {"sampled": reply, "expected": None, "checks": logged})
    record_metrics(**{name: score for name, score in scores.items() if score is not None})
    if open_scores := [name for name, score in scores.items() if score is None]:
        record_metrics(unscored_checks=open_scores)
