"""The settings that a study varies, and the runs that are alike in all the others."""

import copy
from collections.abc import Hashable, Iterable, Iterator, Sequence

from evals.analysis.results import Results
from evals.core import InputError, JsonObject, closest
from evals.core.differences import HOW_IT_RAN, differences, flattened
from evals.store.folder import job_words, key_in

SEED, LABEL, RUN_ID = "seed", "label", "run_id"


class Varied:
    """Some keys. Each is a setting's whole name or its end, a section, or a key of a sweep."""

    def __init__(self, keys: Sequence[str], runs: Sequence[Results]) -> None:
        self.keys = [key.lstrip("+") for key in keys]
        self._swept = {key_in(word) for run in runs for word in job_words(run.job)}
        self._apart = {name for key in self.keys for name in _varied_within(key, runs)}

    def require_known(self, runs: Sequence[Results]) -> None:
        for key in self.keys:
            if key in ("eval", "eval.name"):
                raise InputError("Each eval has its own column or panel. Name another setting.")
            if not any(map(Varied([key], runs).values, runs)):
                names = sorted({name for run in runs for name in _settings(run)})
                swept = ", ".join(sorted(self._swept - {"eval"}))
                hint = f" The runs vary {swept}." if swept else closest(key, names)
                raise InputError(f"No run has the setting {key}.{hint}")

    def _names(self, setting: str) -> bool:
        # Other tools, and some providers, have such names as `fewshot_seed`.
        is_seed = SEED in self.keys and setting.endswith(f"_{SEED}")
        return is_seed or any(f".{setting}".endswith(f".{key}") for key in self.keys)

    def _covers(self, setting: str) -> bool:
        """A section does not include a setting that the study varies by itself."""
        is_within = any(setting.startswith(f"{key}.") for key in self.keys)
        return self._names(setting) or (is_within and setting not in self._apart)

    def _is_own(self, word: str) -> bool:
        # A job's label leaves out this prefix.
        return self._names(f"eval.args.{key_in(word)}")

    def as_typed(self, run: Results) -> JsonObject:
        """The values that its sweep gave to the keys."""
        words = filter(self._is_own, job_words(run.job))
        return {key_in(word): word.partition("=")[2] for word in words}

    def values(self, run: Results) -> JsonObject:
        """A config group of the user's leaves no key in the config, so the sweep speaks for it."""
        found = {name: value for name, value in _settings(run).items() if self._covers(name)}
        return found or self.as_typed(run)

    def _other_words(self, run: Results) -> list[str]:
        return [word for word in job_words(run.job) if not self._is_own(word)]

    def _signatures(self, run: Results) -> Iterable[Hashable]:
        """Within a sweep, other settings may follow a key, as with `model.params.seed=${seed}`."""
        task = run.tool, run.report["eval"]
        others = frozenset(
            (name, repr(value))
            for name, value in _settings(run).items()
            if not self._covers(name)
            and (name == LABEL or name in self._swept or not HOW_IT_RAN.fullmatch(name))
        )
        yield task, others
        if run.sweep and self.as_typed(run) and not run.foreign:
            yield task, run.sweep, frozenset(self._other_words(run))

    def groups(self, runs: Sequence[Results]) -> list[list[Results]]:
        """Those of one eval that differ in nothing but the keys, in the order of `runs`."""
        group_of = {run: number for number, run in enumerate(runs)}
        first_with: dict[Hashable, Results] = {}
        for run in runs:
            for signature in self._signatures(run):
                kept, gone = sorted(
                    [group_of[first_with.setdefault(signature, run)], group_of[run]]
                )
                group_of |= {each: kept for each, number in group_of.items() if number == gone}
        numbers = dict.fromkeys(group_of.values())
        return [[run for run in runs if group_of[run] == number] for number in numbers]

    def stand_in(self, group: Sequence[Results]) -> Results:
        """The first of a group without the keys, so that the group is named by what it shares."""
        first = copy.copy(group[0])
        first.report = group[0].report.copy()
        first.job, first.config = " ".join(self._other_words(first)), self._without(first.config)
        if len({run.label for run in group}) > 1:
            first.config[LABEL] = None
        models, solvers = zip(*map(_model_and_solver, group), strict=True)
        parts = {"model.name": models, "solver.name": solvers}
        kept = (n[0] for key, n in parts.items() if len(set(n)) == 1 and not self._covers(key))
        first.report["model"] = "".join(kept).strip()
        return first

    def _without(self, config: JsonObject, prefix: str = "") -> JsonObject:
        return {
            name: self._without(value, f"{prefix}{name}.") if isinstance(value, dict) else value
            for name, value in config.items()
            if isinstance(value, dict) or not self._covers(f"{prefix}{name}")
        }


def _varied_within(section: str, runs: Sequence[Results]) -> Iterator[str]:
    """The settings that differ between two runs of one eval that chose the same for a section."""
    first_with: dict[Hashable, JsonObject] = {}
    for run in runs:
        if name := (own := _settings(run)).get(f"{section}.name"):
            yield from differences(first_with.setdefault((run.report["eval"], name), own), own)


def _model_and_solver(run: Results) -> tuple[str, str]:
    """The two parts of the name that its report has."""
    solver = f" ({name})" if (name := _settings(run).get("solver.name")) else ""
    return str(run.report["model"]).removesuffix(solver), solver


def _settings(run: Results) -> JsonObject:
    """By dotted name. An application's code and the sides of `versus` count as settings too."""
    config, origin = {k: v for k, v in run.config.items() if k != "provenance"}, run.provenance
    code = {"commit": origin.get("application"), "function": origin.get("function")}
    known = {"model": {"name": run.report["model"], **code}, "versus": origin.get("versus")}
    return flattened(known) | flattened(config) | {RUN_ID: run.run_id, LABEL: run.label}
