"""Asking each turn of a row, and holding each answer to its checks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator

from evals.checks.base import Check
from evals.checks.faithful import Faithful
from evals.checks.retrieval import Retrieval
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
    SampleError,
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
from evals.store.tally import CHECKS_HASH
from evals.tasks.args import SandboxArgs
from evals.tasks.checks.cases import RowTurn, turns_of
from evals.tasks.checks.entries import GRADED_ROW_OPTIONS, ROW_OPTIONS, CheckMaker, Provisions
from evals.tasks.checks.grading import broken_bans, needs_an_answer, result_of
from evals.tasks.checks.kinds import AT_THE_END, COLUMN_KINDS, KINDS
from evals.tasks.checks.lint import (
    review_answers,
    review_fields,
    review_options,
    review_placeholders,
    review_state_field,
)
from evals.tasks.checks.named import NamedCheck
from evals.tasks.checks.numbers import Numbers, Weighing, refuse_mixed_numbers, weighing
from evals.tasks.checks.personas import Personas
from evals.tasks.checks.results import Result, combined, failed
from evals.tasks.episode import Turn, as_one
from evals.tasks.simulated_user import SimulatedUser
from evals.tasks.task import Case, Task
from evals.util import jsonio

_UNPRICED = {"cost_usd": None}
_MAX_USER_TURNS = 30
#: A turn's checks, each with its place in the row.
_Placed = list[tuple[NamedCheck, PartPath]]


def _entries(given: object) -> object:
    is_json = isinstance(given, str) and given.lstrip().startswith(("[", "{"))
    return jsonio.listed(jsonio.if_text(given) if is_json else given)


class ChecksArgs(SandboxArgs):
    """The checks that the config has."""

    checks: Annotated[list[Any], BeforeValidator(_entries)] = setting(
        [], "Checks for every row, besides its own. Unlike a row's, these may be `python`."
    )
    named_checks: Annotated[dict[str, Any], BeforeValidator(jsonio.if_text)] = setting(
        {}, "Checks by name, which a row may use by that name. These too may be `python`."
    )
    threshold: float | None = setting(
        None,
        "The weighted score at which a row passes, unless it has a `threshold` of its own.",
        ge=0,
        le=1,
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
    kinds: ClassVar[Mapping[str, type[Check]]] = KINDS

    def make_check(self, given: JsonObject) -> Check:
        run, args = self._run, self.args
        if "rival1" in run.options.models:
            raise InputError("Checks takes one model. Compare several with -m.")
        tested = run.row_backends(under_test=True)
        self._is_application = any(not backend.reply_field for backend in tested)
        self._maker = CheckMaker(
            self.kinds,
            args.named_checks,
            self.provisions(),
            run.options.functions,
            unwrap=args.unwrap,
        )
        self._personas = Personas(
            run, has_user=bool(self.setup.user), has_template=bool(args.prompt_template)
        )
        self._numbers = Numbers(self.score_ranges, self.lower_is_better)
        self._for_every_row: list[NamedCheck] = []
        for place, entry in enumerate(args.checks, 1):
            self._for_every_row += self._from_config(entry, f"checks, item {place}")
        self._numbers.note(self._for_every_row)
        defined = [self._from_config(name, f"named_checks.{name}")[0] for name in args.named_checks]
        self._has_code = bool(_fingerprints([*self._for_every_row, *defined]))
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
        self._kinds = [*COLUMN_KINDS, *self._agents_columns(), *args.named_checks]
        self._data_fields -= mapped.keys() & self._kinds
        self._columns = [kind for kind in self._kinds if kind not in self._data_fields]
        run.grading_fields |= {"checks", *self._kinds, *ROW_OPTIONS} - self._data_fields
        return Check()

    def provisions(self) -> Provisions:
        run = self._run

        def given(value: object, lack: str) -> Callable[[str], object]:
            def provide(kind: str) -> object:
                if not value:
                    raise InputError(f"{kind} needs {lack}.")
                return value

            return provide

        commands = isinstance(run.environment, Shell) and CheckCommands(run.environment)
        return {
            "judge": given(self._judge and self.ask_judge, "a judge: add judge=MODEL"),
            "embedder": given(self.setup.embedder, "a model of embeddings: add embedder=MODEL"),
            "run_command": given(commands, "a folder to run in: add environment=shell"),
            "run_program": lambda kind: Sandbox(self.args.sandbox, run),
            "is_preview": lambda kind: bool(run.guards.preview),
            "is_application": lambda kind: self._is_application,
        }

    def _from_config(self, entry: object, where: str) -> list[NamedCheck]:
        try:
            return self._maker.from_config(entry)
        except InputError as error:
            raise InputError(f"eval.args.{where}: {error}") from None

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
            *GRADED_ROW_OPTIONS,
            "threshold",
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

    def _how_it_is_graded(self, sample: Any) -> JsonObject:
        """A digest of what else than the row and `eval.args.checks` decides its grade."""
        if not (self._has_code or self.args.named_checks):
            return {}
        checks = [check for on_turn in self._checks(sample)[1] for check, _ in on_turn]
        used = {name for check in checks for leaf in check.leaves() for name in leaf.defined_by}
        parts = [*_fingerprints(checks), *([n, self.args.named_checks[n]] for n in sorted(used))]
        return {CHECKS_HASH: jsonio.digest(parts)} if parts else {}

    def work(self, samples: Sequence[Row]) -> Work:
        return replace(
            super().work(samples),
            check_names=self._check_names,
            facts=self._how_it_is_graded,
            can_restart=not self._has_code,
        )

    # Before anything is sent

    def validate_sample(self, sample: Row) -> None:
        review_fields(sample, {*self._data_fields, *self._kinds}, self._run.warn)
        self._personas.validate(sample, is_data="persona" in self._data_fields)
        turns, checks = self._checks(sample)
        for turn in turns:
            self.framed(
                self.question(turn.row) if self._personas.opens_itself(sample) else "", turn.row
            )
            entries = [*(entry.value for entry in turn.entries), *self.args.checks]
            review_placeholders(turn.row, entries, self._run.warn)
        leaves = self.validate_checks(sample, turns, checks)
        self._tools(sample)
        if not leaves:
            hint = " To grade its ideal, use eval=exact." if "ideal" in sample else ""
            raise InputError(
                "the row has no check. Give it 'checks' or a column such as 'contains', or give "
                f"eval.args.checks.{hint}"
            )
        review_answers(sample, leaves, self._data_fields, self._run.warn)
        review_options(sample, leaves, self._data_fields)
        if self._run.environment and "state" not in self._data_fields:
            review_state_field(sample, leaves)
        if (turns[1:] or self._personas.of(sample)) and self._run.reply_field:
            raise InputError("model=recorded has one reply for a row, so it cannot answer turns.")

    def validate_checks(
        self, sample: Row, turns: list[RowTurn], checks: list[_Placed]
    ) -> list[NamedCheck]:
        """Returns every check that is no group."""
        for turn, on_turn in zip(turns, checks, strict=True):
            refuse_mixed_numbers([check for check, _ in on_turn])
            for check, path in on_turn:
                with _at(path):
                    self._numbers.note([check])
                    for leaf in check.leaves():
                        self._validate_check(leaf, turn.row)
                        if turn is not turns[-1] and isinstance(leaf.check, AT_THE_END):
                            raise InputError(f"{leaf.name} is checked only after the last turn.")
        every = [check for on_turn in checks for check, _ in on_turn]
        self._numbers.has_verdicts |= self.weighing(sample, every).threshold is not None
        return [leaf for check in every for leaf in check.leaves()]

    def weighing(self, sample: Row, checks: Sequence[NamedCheck]) -> Weighing:
        return weighing(sample, checks, self.args.threshold, self._run.warn)

    def _checks(self, sample: Row) -> tuple[list[RowTurn], list[_Placed]]:
        turns = turns_of(sample, self._columns)
        return turns, [self._checks_on(turn, is_last=turn is turns[-1]) for turn in turns]

    def _checks_on(self, turn: RowTurn, *, is_last: bool) -> _Placed:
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
        if not can_have_state and isinstance(named.check, Faithful | Retrieval):
            try:
                named.check.given(row, Trajectory.of(""))
            except SampleError as error:
                raise InputError(str(error)) from None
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
        checks = [check for on_turn in self._checks(case.row)[1] for check, _ in on_turn]
        results = [failed(check, reason) for check in checks]
        return combined(results, "", (), self.weighing(case.row, checks))

    async def grade(self, case: Case, played: list[Trajectory]) -> Graded:
        turns, checks = self._checks(case.row)
        of_the_row = [check for check, at in checks[-1] if at[:1] != ("turns",)]
        results, doubts = list[Result](), list[Doubt]()
        if case.user:
            played, doubts = [as_one(played)], case.user.doubts[:]
        for number, (turn, on_turn, answer) in enumerate(
            zip(turns, checks, played, strict=True), 1
        ):
            if self._run.reply_field:  # What it cost to make a recorded reply is not known.
                answer.replies = [replace(r, details=r.details | _UNPRICED) for r in answer.replies]
            own = [check for check, _ in on_turn]
            if turn is not turns[-1]:
                own += filter(None, (c.only(lambda leaf: leaf.is_prohibition) for c in of_the_row))
            for result in await self._results(own, turn.row, answer, doubts):
                doubts += (doubt._replace(example=answer.text) for doubt in result.doubts)
                results.append(replace(result, turn=number) if turns[1:] else result)
        weighed = self.weighing(case.row, [result.named for result in results])
        return combined(results, played[-1].text, doubts, weighed)

    async def _results(
        self, checks: list[NamedCheck], row: Row, answer: Trajectory, doubts: list[Doubt]
    ) -> list[Result]:
        part: str | None = answer.text
        if self._run.guards.preview:
            # A user's function is not run on a stand-in, and only a model costs anything.
            for leaf in (leaf for each in checks for leaf in each.leaves() if leaf.is_paid):
                await leaf.run(row, answer)
            return []
        if self.args.extract is not None and any(map(needs_an_answer, checks)):
            part, found = await self.graded_part(row, answer.text)
            doubts += found
        return [await result_of(check, row, answer, part) for check in checks]

    def aggregate(self, log: EventLog) -> JsonObject:
        return self._numbers.metrics(log.tally, self._run.warn)


def _fingerprints(checks: Sequence[NamedCheck]) -> list[str]:
    return sorted(filter(None, (leaf.check.fingerprint for c in checks for leaf in c.leaves())))


@contextmanager
def _at(path: PartPath) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise BadPart(str(error), path) from None
