"""Which tools were called on the way to a reply."""

import difflib
import re
from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from evals.checks.base import Check, pass_or_fail, unscored
from evals.checks.reading.json_values import is_as_written
from evals.checks.reading.tool_calls import read_calls
from evals.checks.reading.wanted import ABSENT, fits, validate_wanted
from evals.checks.values import one_or_more
from evals.core import JsonObject, Score, Trajectory, Warn, excerpt
from evals.core.reply import ATTEMPTS
from evals.core.settings import Settings
from evals.data.samples import Row, written
from evals.prompt.tool_calls import offered_name

Same = Callable[[Any, Any], bool]
_OTHER_NAME = re.compile(r"(?i)(tools?|function)[_-]?(calls?|called|used)")


class _Wanted(Settings):
    """A call of a tool, with these arguments among any others."""

    name: str = Field(min_length=1)
    arguments: JsonObject = {}

    def is_named(self, name: str) -> bool:
        return name in (self.name, offered_name(self.name))

    def fits(self, call: JsonObject, same: Same) -> bool:
        given = call["arguments"]
        has = (fits(given.get(name, ABSENT), x, same) for name, x in self.arguments.items())
        return self.is_named(call["name"]) and all(has)

    def slip_beside(self, call: JsonObject, offered: set[str]) -> str | None:
        """Why it looks as if it was meant to match this call, though no call ever could."""
        # A tool may have been taken away on purpose, so only a near miss is doubted.
        is_gone = call["name"] in offered and offered_name(self.name) not in offered
        if is_gone and difflib.get_close_matches(self.name, [call["name"]], cutoff=0.8):
            return f"There is no tool {self.name}. Did you mean {call['name']}?"
        given = call["arguments"] if self.is_named(call["name"]) else {}
        for name, wanted in self.arguments.items():
            if isinstance(wanted, list) and isinstance(given.get(name), str | int | float):
                return (
                    f"The argument {name} is no list. For any of several, write {{one_of: [...]}}."
                )
            others = [] if name in given else given.keys() - self.arguments.keys()
            if close := difflib.get_close_matches(name, others, n=1, cutoff=0.75):
                return f"{self.name} was called with {close[0]}, and not with {name}."
        return None

    def __str__(self) -> str:
        return _shown(self.name, self.arguments)


def _as_wanted(value: object) -> list[object]:
    """No tool's name has a comma or a semicolon, so one text may hold several."""
    items = re.split(r"\s*[,;\n]\s*", value.strip(" ,;\n")) if isinstance(value, str) else value
    return [item if isinstance(item, dict) else {"name": item} for item in one_or_more(items)]


class _CalledTools(Check):
    """Reads the calls, and leaves the reply unscored if they cannot be read."""

    needs = ()

    value: Annotated[list[_Wanted], BeforeValidator(_as_wanted)]

    def validate_sample(self, sample: Row, warn: Warn) -> None:
        validate_wanted([list(wanted.arguments.values()) for wanted in self.value])

    @abstractmethod
    def _graded(self, calls: list[JsonObject], same: Same, offered: set[str]) -> Score: ...

    def __call__(self, sample: Row, trajectory: Trajectory) -> Score:
        calls, defaults = [], trajectory.tool_defaults
        attempts = [
            each for reply in trajectory.replies for each in reply.details.get(ATTEMPTS, ())
        ]
        for call in trajectory.tool_calls or []:
            if not self.is_prohibition and call.get("id") in attempts:
                continue
            function = call.get("function", call)
            if not isinstance(function, dict) or not isinstance(function.get("name"), str):
                return unscored(f"A tool call has no name: {excerpt(written(call), 80)}")
            name, read = function["name"], read_calls([call])
            if not read and any(each.is_named(name) and each.arguments for each in self.value):
                return unscored(f"The arguments of {name} are no JSON object.")
            given = read[0]["arguments"] if read else {}
            calls.append({"name": name, "arguments": defaults.get(name, {}) | given})
        for name in (name for name, value in trajectory.extras.items() if value and not calls):
            if _OTHER_NAME.fullmatch(name):
                return unscored(f"The application returned {name}. Calls are read from tool_calls.")
        is_lenient = self.is_prohibition or trajectory.is_an_agents
        score = self._graded(
            calls, _alike if is_lenient else is_as_written, trajectory.offered_tools
        )
        unseen = [x.name for x in self.value if not trajectory.would_see(offered_name(x.name))]
        if not unseen or score.correct != self.is_prohibition:  # It does not rest on an absence.
            return score
        if trajectory.has_unseen_steps:
            return unscored("The application's messages or trace did not show all its calls.")
        if trajectory.tool_calls is not None:
            return unscored(
                f"The environment has no tool {unseen[0]}, so no call of it could have been seen. "
                "If it is the agent's own, the agent must return its `messages`."
            )
        if self.is_prohibition or trajectory.is_an_agents:
            return unscored(
                "No call could have been seen. An application must return tool_calls, as [] if it "
                "made none, and a model must be offered tools."
            )
        return score


class ToolsCalled(_CalledTools):
    """The tools were called in this order, among any others."""

    def _graded(self, calls: list[JsonObject], same: Same, offered: set[str]) -> Score:
        remaining = iter(calls)
        for place, wanted in enumerate(self.value):
            if not any(wanted.fits(call, same) for call in remaining):
                after = f" after {self.value[place - 1].name}" if place else ""
                made = (_shown(c["name"], wanted.arguments and c["arguments"]) for c in calls)
                listed = excerpt(", ".join(made), 200) or "none"
                return pass_or_fail(False, f"{wanted} was not called{after}. The calls: {listed}.")
        return pass_or_fail(True, None)


class ToolsNotCalled(_CalledTools):
    """None of the tools was called."""

    is_prohibition = True

    def _graded(self, calls: list[JsonObject], same: Same, offered: set[str]) -> Score:
        called = [str(wanted) for wanted in self.value if any(wanted.fits(c, same) for c in calls)]
        slips = (wanted.slip_beside(call, offered) for wanted in self.value for call in calls)
        if not called and (slip := next(filter(None, slips), None)):
            return unscored(slip)
        return pass_or_fail(not called, f"It called {', '.join(called)}.")


def _alike(found: object, wanted: object) -> bool:
    """A tool may well take "7" for 7."""
    return found is not ABSENT and (
        is_as_written(found, wanted) or written(found) == written(wanted)
    )


def _shown(name: str, arguments: JsonObject) -> str:
    return f"{name}({excerpt(written(arguments), 80)})" if arguments else name
