"""`eval=versus`: a judge says which of two replies is better."""

from collections.abc import Collection

from evals.checks.versus import Prefers
from evals.core import (
    Graded,
    Halt,
    InputError,
    JsonObject,
    Score,
    Trajectory,
)
from evals.core.settings import validated
from evals.data.filling import filled_from
from evals.data.samples import Row, required, written
from evals.engine.loop import NewRng
from evals.prompt.base import as_chat
from evals.store.tally import B_FAILED, CONTRADICTION, PREFERENCE
from evals.tasks.task import Case, Task

_SHAPE_A_REPLY = ("system_prompt", "num_few_shot", "max_tokens", "extract", "unwrap")
_PATIENCE = 20


class VersusTask(Task):
    """A judge compares two replies that are in the data. No other model is asked."""

    Check = Prefers
    from_files = (*Task.from_files, "criteria")
    uses_judge = True

    def make_check(self, given: JsonObject) -> Prefers:
        for name in _SHAPE_A_REPLY:
            if getattr(self.args, name):
                raise InputError(
                    f"versus judges the replies as they are, so it takes no eval.args.{name}. "
                    "For the judge, there are eval.args.criteria and judge.params."
                )
        # The judge must see what the two models were sent, even if it began their replies.
        self.is_verbatim, self._reads_chats = True, False
        given |= {"judge": self.ask_judge, "asks_again": not self._run.guards.preview}
        return validated(Prefers, given, "eval.args")

    def answer_fields(self) -> Collection[str]:
        return self.columns_of(self.graded_fields)

    def validate_sample(self, sample: Row) -> None:
        self._pair(sample)

    def _pair(self, sample: Row) -> Row:
        replies = {name: written(required(sample, name)) for name in self.graded_fields}
        criteria = self.args.criteria
        if not self.args.verbatim:
            criteria = filled_from(sample, criteria, "eval.args.criteria")
        return {"input": as_chat(self.question(sample), "user"), "criteria": criteria, **replies}

    def pose(self, sample: Row, new_rng: NewRng) -> Case:
        self._stop_if_no_verdicts()
        return Case({**self._pair(sample), B_FAILED: sample.get(B_FAILED) is True}, [])

    async def grade(self, case: Case, played: list[Trajectory]) -> Graded:
        pair = case.row
        if pair[B_FAILED]:
            score = Score(B_FAILED, None, reason="B's run has an error in place of this reply.")
        else:
            score = await self.check.run(pair, Trajectory.of(pair["reply_b"]))
        shown = self.shown(pair, score, pair["reply_b"])
        return Graded(score, shown | {"input": pair["input"], "reply_a": pair["reply_a"]})

    def _stop_if_no_verdicts(self) -> None:
        tally = self._run.log.tally
        if tally.score_counts[CONTRADICTION] or "judge" not in tally.spend:
            return
        if sum(o.facts.get("unscored") == PREFERENCE for o in tally.outcomes) >= _PATIENCE:
            raise Halt(
                f"The judge gave no verdict on the first {_PATIENCE} pairs. `evals show` has its "
                "replies; try another judge with rescore=."
            )
