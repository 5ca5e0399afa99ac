"""Asking each turn of a row, and holding each answer to its checks."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from evals.checks.base import Check, pass_or_fail
from evals.checks.python import OwnFunction
from evals.checks.rubric import MeetsRubric
from evals.checks.state import StateAtPaths
from evals.checks.tool_call import SameCalls
from evals.checks.values import offered
from evals.core import (
    BadPart,
    Doubt,
    Graded,
    InputError,
    JsonObject,
    PartPath,
    Score,
    Trajectory,
)
from evals.core.settings import setting
from evals.data.filling import refuse_doubled
from evals.data.samples import Row, is_blank
from evals.data.tables import column_key
from evals.engine.loop import NewRng, Work
from evals.environments.check_commands import CheckCommands
from evals.environments.shell import Shell
from evals.prompt.base import as_chat
from evals.prompt.placeholders import placeholders
from evals.prompt.references import names_a_file
from evals.sandbox import Sandbox
from evals.store.log import EventLog
from evals.store.tally import CHECKS_HASH, PASSED
from evals.tasks.args import SandboxArgs
from evals.tasks.checks.cases import RowTurn, turns_of
from evals.tasks.checks.entries import ROW_OPTIONS, CheckMaker
from evals.tasks.checks.grading import Result, broken_bans, combined, needs_an_answer, score_of
from evals.tasks.checks.kinds import AT_THE_END, COLUMN_KINDS
from evals.tasks.checks.lint import (
    review_answers,
    review_fields,
    review_placeholders,
    review_state_field,
)
from evals.tasks.checks.named import NamedCheck
from evals.tasks.checks.personas import Personas
from evals.tasks.episode import Turn, as_one
from evals.tasks.simulated_user import SimulatedUser
from evals.tasks.task import Case, Task
from evals.util import jsonio
from evals.util.fingerprint import fingerprint

_UNPRICED = {"cost_usd": None}
_MAX_USER_TURNS = 30


def _entries(given: object) -> object:
    is_json = isinstance(given, str) and given.lstrip().startswith(("[", "{"))
    entries = jsonio.if_text(given) if is_json else given
    return entries if isinstance(entries, list) else [] if entries is None else [entries]


class ChecksArgs(SandboxArgs):
    """The checks that every row gets."""

    checks: Annotated[list[Any], BeforeValidator(_entries)] = setting(
        [], "Checks for every row, besides its own. Only these may be `python`."
    )
    history: Literal["whole", "text"] | None = setting(
        None, "`text` leaves calls of tools out of what a later turn is sent. Unset: `whole`."
    )
    max_user_turns: int | None = setting(
        None, f"The most messages that a simulated user sends. Unset: {_MAX_USER_TURNS}.", ge=1
    )


class ChecksTask(Task):
    """Each reply passes all the checks of its row."""

    Args = ChecksArgs
    takes_judge = True
    graded_fields = ()

    def make_check(self, given: JsonObject) -> Check:
        run, args = self._run, self.args
        if "rival1" in run.options.models:
            raise InputError("Checks takes one model. Compare several with -m.")
        self._maker = CheckMaker(
            self.ask_judge if self._judge else None,
            run.options.functions,
            lambda: Sandbox(args.sandbox, run),
            CheckCommands(run.environment) if isinstance(run.environment, Shell) else None,
            unwrap=args.unwrap,
            is_preview=bool(run.guards.preview),
        )
        self._personas = Personas(
            run, has_user=bool(self.setup.user), has_template=bool(args.prompt_template)
        )
        self._for_every_row: list[NamedCheck] = []
        for place, entry in enumerate(args.checks, 1):
            try:
                self._for_every_row += self._maker.from_config(entry)
            except InputError as error:
                raise InputError(f"eval.args.checks, item {place}: {error}") from None
        tested = run.row_backends(under_test=True)
        self._is_application = any(not backend.reply_field for backend in tested)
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
        self._kinds = [*COLUMN_KINDS, *self._agents_columns()]
        self._data_fields -= mapped.keys() & self._kinds
        self._columns = [kind for kind in self._kinds if kind not in self._data_fields]
        run.grading_fields |= {"checks", *self._kinds, *ROW_OPTIONS} - self._data_fields
        return Check()

    def _agents_columns(self) -> Iterator[str]:
        """In any other run, a column with one of these names is far likelier to be data."""
        environment = self._run.environment
        if environment or self.setup.user:
            yield "max_steps"
        if isinstance(environment, Shell):
            yield from ("command", "state")
        elif environment and "state" in self.args.fields.paths():
            yield "state"

    def wanted_fields(self) -> list[str]:
        return [
            *super().wanted_fields(),
            "turns",
            "persona",
            "checks",
            "ideal",
            "tools",
            *self._kinds,
            *ROW_OPTIONS,
        ]

    def gist(self, sample: Any) -> tuple[object, object] | None:
        turns = turns_of(sample, self._columns)
        asked = [turn.row.get("input") for turn in turns]
        if persona := self._personas.of(sample):
            asked.append(persona)
        entries = [[entry.value for entry in turn.entries] for turn in turns]
        entries.append(
            [[name, sample[name]] for name in ROW_OPTIONS if not is_blank(sample.get(name))]
        )
        if self._run.environment:
            entries.append([self._run.environment.start_of(sample)])
        return (
            None if is_blank(asked[-1]) else (asked[-1], [asked[:-1], entries, sample.get("ideal")])
        )

    def _check_names(self, sample: Any) -> set[str]:
        turns = turns_of(sample, self._columns)
        return {c.name for turn in turns for c, _ in self._checks_on(turn, is_last=False)}

    def work(self, samples: Sequence[Row]) -> Work:
        checks = (named.check for named in self._for_every_row)
        sources = [fingerprint(c.function) for c in checks if isinstance(c, OwnFunction)]
        facts = {CHECKS_HASH: jsonio.digest(sorted(sources))} if sources else {}
        work = super().work(samples)
        return replace(work, check_names=self._check_names, facts=facts, can_restart=not sources)

    # Before anything is sent

    def validate_sample(self, sample: Row) -> None:
        turns = turns_of(sample, self._columns)
        review_fields(sample, self._data_fields, self._run.warn)
        self._personas.validate(sample, is_data="persona" in self._data_fields)
        checks = [self._checks_on(turn, is_last=turn is turns[-1]) for turn in turns]
        for turn, on_turn in zip(turns, checks, strict=True):
            self.framed(
                self.question(turn.row) if self._personas.opens_itself(sample) else "", turn.row
            )
            entries = [*(entry.value for entry in turn.entries), *self.args.checks]
            review_placeholders(turn.row, entries, self._run.warn)
            for check, path in on_turn:
                with _at(path):
                    self._validate_check(check, turn.row)
                    if turn is not turns[-1] and isinstance(check.check, AT_THE_END):
                        raise InputError(f"{check.name} is checked only after the last turn.")
        self._tools(sample)
        if not any(checks):
            hint = " To grade its ideal, use eval=exact." if "ideal" in sample else ""
            raise InputError(
                "the row has no check. Give it 'checks' or a column such as 'contains', or give "
                f"eval.args.checks.{hint}"
            )
        every_check = [check for on_turn in checks for check, _ in on_turn]
        review_answers(sample, every_check, self._data_fields, self._run.warn)
        if self._run.environment and "state" not in self._data_fields:
            review_state_field(sample, every_check)
        if (turns[1:] or self._personas.of(sample)) and self._run.reply_field:
            raise InputError("model=recorded has one reply for a row, so it cannot answer turns.")

    def _checks_on(self, turn: RowTurn, *, is_last: bool) -> list[tuple[NamedCheck, PartPath]]:
        checks = []
        for entry, path in turn.entries:
            with _at(path):
                checks += [(check, path) for check in self._maker.from_row(entry, turn.row)]
        return checks + [(check, ()) for check in self._for_every_row if is_last]

    def _validate_check(self, named: NamedCheck, row: Row) -> None:
        named.validate_sample(row, self._run.warn)
        can_have_state = self._run.environment or self._is_application
        if isinstance(named.check, StateAtPaths) and not can_have_state:
            raise InputError("there is no state to check. Add environment=python/MODULE:CLASS.")
        if not isinstance(named.check, MeetsRubric):
            return
        if not self.args.verbatim:
            refuse_doubled(row, named.check.value, "the rubric", any_name=True)
            if names_a_file(named.check.value):
                raise InputError(
                    f"the rubric {named.check.value} names a file, which a row cannot read. Put "
                    "the file's text in its place, or name the file in eval.args.checks."
                )
        # Only an application or an environment can give more than the row has.
        if can_have_state:
            return
        if problem := named.check.lacking(offered(row, Trajectory.of(""))):
            raise InputError(problem)

    def _tools(self, sample: Row) -> JsonObject:
        """The request parameter that offers the row's tools. An agent has its own."""
        if self._is_application or self._run.environment or is_blank(sample.get("tools")):
            return {}
        return {"tools": SameCalls().offered_tools(sample)}

    # Ask and grade

    def pose(self, sample: Row, new_rng: NewRng) -> Case:
        first, *later = turns_of(sample, self._columns)
        params = self.params | self._tools(sample)
        if self.setup.user and (persona := self._personas.of(sample)):
            user = SimulatedUser(
                self.setup.user,
                persona,
                as_chat(self.question(sample), "user")
                if self._personas.opens_itself(sample)
                else [],
                lambda opening: Turn(self.framed(opening, sample), params),
                self.args.max_user_turns or _MAX_USER_TURNS,
            )
            return Case(sample, [], user)
        rest = (Turn(self.question(turn.row), params, follows=True) for turn in later)
        return Case(sample, [Turn(self.prompt(first.row), params), *rest])

    async def failed_anyway(self, case: Case) -> Graded | None:
        checks = self._checks_on(turns_of(case.row, self._columns)[-1], is_last=True)
        return await broken_bans([c for c, at in checks if at[:1] != ("turns",)], case.row)

    async def unanswered(self, case: Case, played: list[Trajectory], reason: str) -> Graded:
        turns = turns_of(case.row, self._columns)
        checks = [self._checks_on(turn, is_last=turn is turns[-1]) for turn in turns]
        names = dict.fromkeys(check.name for on_turn in checks for check, _ in on_turn)
        return combined([Result(n, pass_or_fail(False, reason), None) for n in names], "", [])

    async def grade(self, case: Case, played: list[Trajectory]) -> Graded:
        turns = turns_of(case.row, self._columns)
        checks = [self._checks_on(turn, is_last=turn is turns[-1]) for turn in turns]
        throughout = [c for c, at in checks[-1] if c.check.is_prohibition and at[:1] != ("turns",)]
        results, doubts = list[Result](), list[Doubt]()
        if case.user:
            played, doubts = [as_one(played)], case.user.doubts[:]
        for number, (turn, on_turn, answer) in enumerate(
            zip(turns, checks, played, strict=True), 1
        ):
            if self._run.reply_field:  # What it cost to make a recorded reply is not known.
                answer.replies = [replace(r, details=r.details | _UNPRICED) for r in answer.replies]
            own = [check for check, _ in on_turn] + (throughout if turn is not turns[-1] else [])
            async for name, score in self._scores(own, turn.row, answer, doubts):
                doubts += (doubt._replace(example=answer.text) for doubt in score.doubts)
                results.append(Result(name, score, number if turns[1:] else None))
        return combined(results, played[-1].text, doubts)

    async def _scores(
        self, checks: list[NamedCheck], row: Row, answer: Trajectory, doubts: list[Doubt]
    ) -> AsyncIterator[tuple[str, Score]]:
        part: str | None = answer.text
        if self._run.guards.preview:
            # A user's function is not run on a stand-in, and only a judge costs anything.
            checks = [each for each in checks if isinstance(each.check, MeetsRubric)]
        elif self.args.extract is not None and any(map(needs_an_answer, checks)):
            part, found = await self.graded_part(row, answer.text)
            doubts += found
        for check in checks:
            yield check.name, await score_of(check, row, answer, part)

    def aggregate(self, log: EventLog) -> JsonObject:
        """`passed` is there even if no row has it, so that no other metric stands in for it."""
        return {PASSED: None} | dict(sorted(log.tally.means().items()))


@contextmanager
def _at(path: PartPath) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise BadPart(str(error), path) from None
