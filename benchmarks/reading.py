"""How long the readers take over replies that repeat one awkward thing.

python -m benchmarks.reading
"""

import time
import timeit
from collections.abc import Callable

from evals.checks.reading.choice import ChoiceReader
from evals.checks.reading.expression import ExpressionReader
from evals.checks.reading.number import NumberReader
from evals.checks.reading.verdict import VerdictReader

SIZES = 25_000, 100_000
READERS: dict[str, Callable[[str], object]] = {
    "choice": lambda reply: ChoiceReader(reply, ["iron", "tin", "1", "zinc"]).read(),
    "number": lambda reply: NumberReader(reply).read(),
    "expression": lambda reply: ExpressionReader(reply).read(),
    "verdict": lambda reply: VerdictReader(reply, ["A", "B", "1", "2"]).read(),
}
PROSE = "The 3 cans are made of tin, so option B looks likely. "
_LONGER = (
    "1,|1 |1.| 000|_a| _a|**a |`a|A |A\n|(A) |A or |1=|tin|\\boxed{|\\boxed{1}, |\\text{|<answer>|"
    "\\frac{1}|The answer is |Answer: x 1 |Verdict: |[[A]] |A is better |Wait, |\nQ:|\nNote: 1|"
    '$1$, |{"a":|{"a":1}|\n{"|1. a\n|(1) |not 1 '
)
#: A reply repeats one of these.
UNITS = [*" \n\t*_`~$({[<\\\"'#>-.,19Aa万", *_LONGER.split("|")]


def seconds(read: Callable[[str], object], unit: str, size: int) -> float:
    """The better of two tries."""
    reply = f"So {unit * (size // len(unit))} it goes."
    return min(timeit.repeat(lambda: read(reply), timer=time.process_time, number=1, repeat=2))


def main() -> None:
    print(
        "| Reader | 100 KB of prose | The slowest 100 KB | The most that 4 times the size costs |"
    )
    print("|---|--:|--:|--:|")
    for name, read in READERS.items():
        times = {unit: [seconds(read, unit, size) for size in SIZES] for unit in UNITS}
        slowest = max(times, key=lambda unit: times[unit][1])
        # Shorter times are mostly noise.
        growth = max(long / max(short, 0.05) for short, long in times.values())
        prose = seconds(read, PROSE, SIZES[1])
        worst = f"{times[slowest][1]:.1f} s, `{slowest!r}`"
        print(f"| {name} | {prose:.1f} s | {worst} | {growth:.1f} times |")


if __name__ == "__main__":
    main()
