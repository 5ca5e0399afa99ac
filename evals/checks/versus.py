from dataclasses import replace

from evals.checks.base import Check
from evals.checks.classify import Judge, Judged
from evals.core import Chat, Reply, Scale, Score, Trajectory
from evals.core.settings import setting
from evals.core.spec import Rubric
from evals.data.samples import Row
from evals.prompt.judging import which_is_better_question, without_echo
from evals.store.tally import CONTRADICTION, LONGER_WINS, PREFERENCE

_SCALE = Scale(-1, 1)
# The choices are everyday words, and a judge may quote a reply that gives itself a verdict.
_VERDICT = r"""(?imx)
    \A \W* (first|second|tie) \W* \Z
    | (?: ^ | (?<=[.!?][ ]) ) [ \t\#*_-]* (?:(?:final|my|overall)[ ])? verdict [*_ ]* (?: : | $ )
      [\s*_\["']*
      (?: (first|second|tie) (?:[ ]reply)? [*_\]"']* [ ]*
          (?= \r?$ | [.;(—-] | because | since | ,(?![ ]*(?:first|second|tie)\b) )
        | .* )  # A last verdict that cannot be read must hide any before it.
"""
_FOR_THE_SECOND = Rubric(
    name="versus",
    prompt="{question}",
    choice_strings=["FIRST", "SECOND", "TIE"],
    input_outputs={},
    choice_scores={"FIRST": -1, "SECOND": 1, "TIE": 0},
    verdict_pattern=_VERDICT,
)


class Prefers(Check):
    """A judge says whether the reply is better than the sample's `reply_a`, in both orders.

    The sample's `criteria`, if it has any, are these with their placeholders filled.
    """

    needs = ("reply_a", "reply_b")

    criteria: str = setting(
        "Which reply is more correct, more helpful and clearer for the person who asked?",
        "Text or a file, which may have `{field}`s; what makes one reply better.",
        min_length=1,
    )
    judge: Judge
    #: False where the judge's replies are stand-ins, which would all be asked about again.
    asks_again: bool = True

    @property
    def scales(self) -> dict[str, Scale]:
        return {PREFERENCE: _SCALE, CONTRADICTION: Scale(higher_is_better=False)}

    async def run(self, sample: Row, trajectory: Trajectory) -> Score:
        a, b = sample["reply_a"], trajectory.text
        if a.strip() == b.strip():
            return Score(PREFERENCE, 0.0, _SCALE, "The replies are the same.")
        if not (a.strip() and b.strip()):
            return Score(PREFERENCE, 1.0 if b.strip() else -1.0, _SCALE, "One gave no reply.")
        forward, backward = await self._verdict(sample, a, b), await self._verdict(sample, b, a)
        reason = (
            f"With A first, the judge chose {forward.picked or 'nothing'}; "
            f"with B first, {backward.picked or 'nothing'}."
        )
        score = Score(PREFERENCE, None, _SCALE, reason, doubts=forward.doubts or backward.doubts)
        if forward.value is not None and backward.value is not None:
            score.value = (forward.value - backward.value) / 2
            score.metrics[CONTRADICTION] = float(forward.value != -backward.value)
            if score.value and len(a) != len(b):
                score.metrics[LONGER_WINS] = float((score.value > 0) == (len(b) > len(a)))
        return score

    async def _verdict(self, sample: Row, first: str, second: str) -> Score:
        async def ask(chat: Chat) -> Reply:
            said = await self.judge(chat)
            return replace(said, texts=[without_echo(said.text, f"{first}\n{second}")])

        criteria = sample.get("criteria", self.criteria)
        question = which_is_better_question(sample["input"], first, second, criteria)
        judged = Judged(
            rubric=_FOR_THE_SECOND, judge=ask, asks_again=self.asks_again, only_by_pattern=True
        )
        return await judged.run({"question": question}, Trajectory.of(""))
