import random
from collections.abc import Collection

from evals.checks.classify import JUDGE_DEFAULTS
from evals.checks.versus import Prefers
from evals.core import Chat, Halt, InputError, Reply, Score, reply_in
from evals.core.spec import validated
from evals.data.filling import filled_from
from evals.data.samples import Row, required, written
from evals.elsuite.template import Template
from evals.prompt.base import as_chat
from evals.store.tally import B_FAILED, CONTRADICTION, PREFERENCE

_SHAPE_A_REPLY = ("system_prompt", "num_few_shot", "max_tokens", "extract", "unwrap")
_PATIENCE = 20


class Versus(Template):
    """A judge compares two replies that are in the data. No other model is asked."""

    Check = Prefers
    from_files = (*Template.from_files, "criteria")
    is_stateless = True
    uses_judge = True

    def _make_check(self, **given: object) -> Prefers:
        for name in _SHAPE_A_REPLY:
            if getattr(self.args, name):
                raise InputError(
                    f"versus judges the replies as they are, so it takes no eval.args.{name}. "
                    "For the judge, there are eval.args.criteria and judge.params."
                )
        given |= {"judge": self._ask_judge, "asks_again": not self._run.guards.preview}
        return validated(Prefers, given, "eval.args")

    @property
    def _is_data_verbatim(self) -> bool:
        """The judge must see what the two models were sent, even if it began their replies."""
        return True

    def _ask_judge(self, prompt: Chat) -> Reply:
        return reply_in(self.completion_fns[-1](list(prompt), **JUDGE_DEFAULTS))

    def _answer_fields(self) -> Collection[str]:
        return self._columns_of(self.graded_fields)

    def check(self, sample: Row) -> None:
        self._pair(sample)

    def _pair(self, sample: Row) -> Row:
        replies = {name: written(required(sample, name)) for name in self.graded_fields}
        criteria = self.args.criteria
        if not self.args.verbatim:
            criteria = filled_from(sample, criteria, "eval.args.criteria")
        return {"input": as_chat(self.question(sample), "user"), "criteria": criteria, **replies}

    def eval_sample(self, sample: Row, rng: random.Random) -> None:
        self._stop_if_no_verdicts()
        pair = self._pair(sample)
        if sample.get(B_FAILED) is True:
            score = Score(B_FAILED, None, reason="B's run has an error in place of this reply.")
        else:
            score = self.checker(pair, Reply([pair["reply_b"]]))
        shown = {"input": pair["input"], "reply_a": pair["reply_a"], "sampled": pair["reply_b"]}
        self._record(score, None, **shown)

    def _stop_if_no_verdicts(self) -> None:
        tally = self._run.log.tally
        if tally.score_counts[CONTRADICTION] or "judge" not in tally.spend:
            return
        if sum(o.facts.get("unscored") == PREFERENCE for o in list(tally.outcomes)) >= _PATIENCE:
            raise Halt(
                f"The judge gave no verdict on the first {_PATIENCE} pairs. `evals show` has its "
                "replies; try another judge with rescore=."
            )
