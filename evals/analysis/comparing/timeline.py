"""Which saved runs are versions of one system on one eval, and in which order they come."""

import functools
import re
import shlex
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from statistics import fmean
from typing import TypeVar

from evals.analysis.comparing.pooling import Coverage, PooledRuns
from evals.analysis.results import Results
from evals.core import excerpt
from evals.core.differences import HOW_IT_RAN, flattened
from evals.store.folder import job_words, key_in

T = TypeVar("T")

_BY_TIME = attrgetter("created_at")
#: The time that pooling takes grows with the square of this.
MOST_POOLED = 20
#: These choose how often and which rows are asked, and leave the system as it is.
_SAMPLING = re.compile(r"max_samples|repeats|seed|model\.params\.seed|eval\.data_sha256")
#: A score under other values of these is on another scale.
_GRADING = re.compile(
    r"(judge|embedder|user_model)\.name|modelgraded\..*|eval\.(class|higher_is_better)"
)
#: So it is under any of a template's arguments but these, which say what is asked.
_ASKING = re.compile(
    r"eval\.args\.(system_prompt|prompt_template|num_few_shot|few_shot_|text_role|history|max_"
    r"|task_description|instructions|sample_kwargs|shuffle|closing|group_by|cluster_by).*"
)


def _clean_commit(run: Results) -> str | None:
    return None if run.code_version.get("edited") else run.code_version.get("commit")


def settings_of(run: Results) -> dict[str, str]:
    """Those that make it the system that it is."""
    found = flattened(run.config).items()
    own = {key: value for key, value in found if not _is_incidental(key)}
    own |= flattened({"function": run.provenance.get("function") or {}})
    return {key: str(value) for key, value in own.items() if value is not None}


def _is_incidental(key: str) -> bool:
    return bool(HOW_IT_RAN.fullmatch(key) or _SAMPLING.fullmatch(key))


@dataclass(eq=False)
class Point:
    """One version of a system: a run, or all those of one clean commit with the same settings."""

    runs: list[Results]

    @functools.cached_property
    def pooled(self) -> Results:
        """A reply from the cache is no new draw, so such a run adds nothing to the first."""
        first, *later = self.runs
        fresh = [run for run in later if not run.report.get("cache_hits")]
        coverage = Coverage(Counter(), 0, Counter())
        return PooledRuns(first, [first, *fresh], coverage) if fresh else first

    @property
    def commit(self) -> str | None:
        """With a + for uncommitted edits."""
        code = self.runs[0].code_version
        return code["commit"][:7] + ("+" if code.get("edited") else "") if code else None

    @property
    def time(self) -> str:
        return self.runs[0].created_at

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(run.label for run in self.runs if run.label))

    @property
    def is_only_a_ref(self) -> bool:
        """True if only gates ran it, as their baseline. Its true place is then not known."""
        return all(run.provenance.get("ref") for run in self.runs)

    @property
    def cost(self) -> float | None:
        """Of one run."""
        costs = [run.report.get("cost_usd") for run in self.runs]
        return fmean(known) if (known := [cost for cost in costs if cost is not None]) else None


@dataclass(eq=False)
class Timeline:
    """One system on one eval."""

    task: str
    system: str
    points: list[Point]
    #: How many older runs did not fit into a point.
    surplus: int


def timelines(runs: Sequence[Results], others: Sequence[Results]) -> list[Timeline]:
    """`others` have no score to show, but say when their commits first appeared."""
    places = _places([*runs, *others])
    found = []
    for of_eval in _grouped(sorted(runs, key=_BY_TIME), _eval_of):
        tasks = _by_rows(of_eval)
        for number, task in enumerate(tasks, 1):
            name = " ".join(filter(None, _eval_of(task[0])[1:])) + (
                f" #{number}" if tasks[1:] else ""
            )
            systems = [each for alike in _grouped(task, _scale_and_model) for each in _apart(alike)]
            for system, own in zip(_names(systems), systems, strict=True):
                versions = _grouped(own, _version_of)
                versions.sort(key=lambda version: places[version[0]])
                points = [Point(version[-MOST_POOLED:]) for version in versions]
                surplus = len(own) - sum(len(point.runs) for point in points)
                found.append(Timeline(name, system, points, surplus))
    return found


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _places(runs: Sequence[Results]) -> dict[Results, tuple[str, int]]:
    """A clean commit is where it was made or first ran, and a gate's baseline is before its B."""
    first: dict[str, tuple[str, int]] = {}
    runs, by_id = sorted(runs, key=_BY_TIME), {run.run_id: run for run in runs}
    for run in runs:
        origin = run.provenance
        made = origin.get("committed_at") if run.code_version == origin.get("checkout") else None
        first.setdefault(run.code_version.get("commit", ""), (min(made or "~", run.created_at), -1))

    def place(run: Results) -> tuple[str, int]:
        return first[commit] if (commit := _clean_commit(run)) else (run.created_at, 0)

    for run in reversed(runs):
        b = by_id.get((run.provenance.get("ref") or {}).get("for_run", ""))
        if b and (commit := _clean_commit(run)):
            time, rank = place(b)
            first[commit] = min(first[commit], (time, rank - 1))
    return {run: place(run) for run in runs}


def _eval_of(run: Results) -> tuple[str | None, str, str]:
    return run.tool, str(run.report["eval"]), str(run.eval_arg("samples_jsonl") or "")


def _by_rows(runs: Sequence[Results]) -> list[list[Results]]:
    """Data of one name may be another set of rows, as all rows from Python have the same name."""
    tasks: list[tuple[set[str], list[Results]]] = []
    for run in runs:
        rows = {
            each.question_hash or each.row_hash or each.sample_id for each in run.tally.outcomes
        }
        alike = (task for task in tasks if 2 * len(rows & task[0]) >= min(len(rows), len(task[0])))
        if (task := next(alike, None)) is None:
            tasks.append(task := (set(), []))
        task[0].update(rows)
        task[1].append(run)
    return [members for _, members in tasks]


def _scale_and_model(run: Results) -> Hashable:
    def grades(key: str) -> bool:
        is_an_argument = key.startswith("eval.args.") and run.eval_class.startswith("evals.elsuite")
        return bool(_GRADING.fullmatch(key) or (is_an_argument and not _ASKING.fullmatch(key)))

    # A later release may add an argument that is off by default.
    given = (each for each in settings_of(run).items() if each[1] not in ("False", "[]"))
    grading = frozenset(each for each in given if grades(each[0]))
    return run.report["model"], run.report["primary_metric"], grading


def _version_of(run: Results) -> Hashable:
    if commit := _clean_commit(run):
        return commit, frozenset(settings_of(run).items()), tuple(run.data_hashes)
    return run


def _typed(run: Results) -> frozenset[str]:
    """The overrides that made it. They name a prompt's file, where the config has only its text."""
    try:
        words = shlex.split(run.provenance.get("command") or "")
    except ValueError:
        words = []
    by_key = {key_in(word): word for word in (*words, *job_words(run.job)) if "=" in word}
    return frozenset(
        f"{key}={word.partition('=')[2]}" for key, word in by_key.items() if not _is_incidental(key)
    )


def _apart(runs: Sequence[Results]) -> list[list[Results]]:
    """Two commands are two systems if they ever gave the same code different settings.

    So an edited prompt carries on its line, while an old and a new prompt side by side have two.
    """
    systems: list[list[Results]] = []
    seen: list[dict[str, set[Hashable]]] = []
    for command in _grouped(runs, _typed):
        own: dict[str, set[Hashable]] = {}
        for run in command:
            own.setdefault(str(run.code_version), set()).add(frozenset(settings_of(run).items()))
        fitting = [
            number
            for number, theirs in enumerate(seen)
            if all(own[code] & theirs[code] for code in own.keys() & theirs.keys())
        ]
        every = set().union(*own.values())
        number = max(fitting, key=lambda n: any(every & x for x in seen[n].values()), default=-1)
        if number < 0:
            systems.append([])
            seen.append({})
        systems[number] += command
        for code, settings in own.items():
            seen[number].setdefault(code, set()).update(settings)
    return [sorted(system, key=_BY_TIME) for system in systems]


def _names(systems: Sequence[Sequence[Results]]) -> list[str]:
    """Each one's model, and what sets it apart from the others with that model."""
    names = []
    for run in (latest := [system[-1] for system in systems]):
        twins = [each for each in latest if each.report["model"] == run.report["model"]]
        typed = sorted(_typed(run).difference(frozenset.intersection(*map(_typed, twins))))
        words = [excerpt(word, 60) for word in typed if key_in(word) != "model"]
        names.append(" ".join([str(run.report["model"]), *words[:3]]))
    return [
        f"{name} #{names[:place].count(name) + 1}" if names.count(name) > 1 else name
        for place, name in enumerate(names)
    ]
