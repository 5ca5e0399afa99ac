"""What each of a row's checks sees of an episode, and how their scores become one."""

from collections.abc import Sequence
from typing import NamedTuple

from evals.checks.base import pass_or_fail
from evals.checks.contains import ContainsAll, ContainsAny
from evals.checks.limits import MaxSteps
from evals.checks.regex import MatchesPattern
from evals.checks.tools_called import ToolsNotCalled
from evals.core import Doubt, Graded, Score, Trajectory
from evals.data.samples import Row
from evals.environments.handle import reply_so_far
from evals.store.tally import CHECK_PREFIX, PASSED
from evals.tasks.checks.named import NamedCheck
from evals.tasks.episode import record_episode

#: With a simulated user, nobody knows in which reply a thing will be said.
_LOOK_THROUGHOUT = (ContainsAll, ContainsAny, MatchesPattern)


class Result(NamedTuple):
    """What one check said."""

    name: str
    score: Score
    #: Counted from 1, in a row that has several.
    turn: int | None


def needs_an_answer(named: NamedCheck) -> bool:
    return named.check.reads_reply and not named.check.is_prohibition


async def score_of(named: NamedCheck, row: Row, answer: Trajectory, part: str | None) -> Score:
    """`part` is what `eval.args.extract` leaves of the reply, or None if it matches nothing."""
    if not needs_an_answer(named):
        part = "\n".join(answer.said)
    elif part is None:
        return pass_or_fail(False, "The pattern of eval.args.extract matches nothing in the reply.")
    elif part is answer.text and isinstance(named.check, _LOOK_THROUGHOUT):
        part = "\n".join(answer.answers)
    return await named.run(row, answer.with_text(part))


async def broken_bans(checks: Sequence[NamedCheck], row: Row) -> Graded | None:
    """After an error, a resume would start a user's agent afresh, and forget what it had done."""
    reply = reply_so_far()
    so_far = Trajectory(reply, replies=[reply])
    bans = (each for each in checks if isinstance(each.check, ToolsNotCalled | MaxSteps))
    results = [Result(ban.name, await ban.run(row, so_far), None) for ban in bans]
    if not (broken := [each for each in results if each.score.value == 0]):
        return None
    record_episode(reply.steps)
    return combined(broken, "", [])


def combined(results: list[Result], reply: str, doubts: list[Doubt]) -> Graded:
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
    unscored = [name for name, value in scores.items() if value is None]
    passed = scores.pop(PASSED)
    metrics = {name: value for name, value in scores.items() if value is not None}
    return Graded(
        Score(PASSED, passed, metrics=metrics, doubts=tuple(doubts)),
        {"sampled": reply, "expected": None, "checks": logged},
        {"unscored_checks": unscored} if unscored else {},
    )
