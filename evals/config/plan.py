from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Glob, Override
from omegaconf import OmegaConf

from evals.config import as_typed, revisions
from evals.config import overrides as grammar
from evals.config.composer import Composer, expand_sweep
from evals.config.freeze import freeze, load_eval
from evals.config.invocation import Invocation
from evals.config.source import hosted_eval, kind_of, name_of
from evals.core import InputError, UnknownName, closest
from evals.core.spec import NO_DIRECTION, RunSpec
from evals.interop.hosted import HostedEval
from evals.store.folder import read_spec, relocated, unescaped
from evals.store.upgrade import as_it_was_asked
from evals.util import redaction


@dataclass
class Job:
    """One run that an invocation asks for."""

    overrides: list[str]
    spec: RunSpec | None = None
    #: Why it has no spec.
    error: str | None = None
    #: What sets it apart from the other jobs of its sweep.
    label: str = ""
    #: In a sweep that is made from another, the run that it is a rerun or a rescore of.
    source: Path | None = None


@dataclass
class Plan:
    """The jobs of an invocation, and how they are to be launched."""

    jobs: list[Job] = field(default_factory=list)
    is_sweep: bool = False
    #: Hydra's launcher config, or None to run in this process.
    launcher: Any = None

    def require_a_valid_job(self) -> None:
        if not any(job.spec for job in self.jobs):
            raise InputError("\n".join(dict.fromkeys(str(job.error) for job in self.jobs)))


class Planner:
    """Expands an invocation into its jobs. All are frozen before the first is run."""

    def __init__(self, invocation: Invocation, saved: RunSpec | None = None) -> None:
        if saved is None and invocation.mode:
            saved = read_spec(invocation.source)
        if saved and invocation.mode == "rescore":
            saved = as_it_was_asked(saved)
        if saved and invocation.mode != "resume":
            saved = revisions.in_this_checkout(saved)
        self._invocation, self._saved = invocation, saved
        self._composer = invocation.composer(invocation.library(saved), saved)
        self._plan = Plan(is_sweep=invocation.multirun or "eval_set" in invocation.keys)

    def plan(self) -> Plan:
        invocation, plan = self._invocation, self._plan
        if invocation.mode == "rescore":
            revisions.refuse_new_prompts(invocation.keys)
        if {"eval", "eval_set"} <= invocation.keys:
            raise InputError("Give eval= or eval_set=, not both.")
        swept = [*self._from_primary_config(), *invocation.parsed]
        for override in swept:
            as_typed.refuse_changed_text(override)
            if override.is_sweep_override() and not (invocation.multirun or plan.is_sweep):
                raise InputError(
                    f"{override.key_or_group} has several values. To run each, add -m. "
                    "If the comma is part of the text, quote it:\n  "
                    + grammar.with_quotes(invocation.overrides, str(override.input_line))
                )
        globbed = {o.key_or_group for o in swept if isinstance(o.value(), Glob)}
        by_pattern = "eval" in globbed or any(o.key_or_group == "eval_set" for o in swept)
        seen = set()
        for overrides in expand_sweep(list(map(self._without_glob, swept))):
            others = tuple(o for o in overrides if not o.startswith(("eval=", "eval_set=")))
            for job in self._jobs(overrides):
                # An alias and its target are one eval.
                identity = job.spec and (job.spec.eval.name, job.spec.eval.registry, others)
                if not by_pattern or not identity or identity not in seen:
                    plan.jobs.append(job)
                seen.add(identity)
        for spec in filter(None, (job.spec for job in plan.jobs)):
            if spec.eval.higher_is_better is None and (spec.until or spec.min_score is not None):
                raise InputError(f"{spec.eval.name}: {NO_DIRECTION}")
            if spec.until:
                _refuse_unless_it_can_race(spec, plan.launcher)
        _label(plan.jobs)
        for job in plan.jobs:
            # Only now are all the secrets known that the command has to be shown without.
            provenance = invocation.provenance(self._composer.library, self._saved)
            job.spec = job.spec and job.spec.model_copy(update={"provenance": provenance})
        plan.require_a_valid_job()
        return plan

    def _without_glob(self, override: Override) -> Override:
        """Hydra's own expansion would run nothing, and exit with 0, if no name matched."""
        glob, key = override.value(), override.key_or_group
        if not isinstance(glob, Glob):
            return override
        library = self._composer.library
        known = library.evals_matching("*") if key == "eval" else library.names(kind_of(key))
        if not (names := glob.filter(known)):
            raise InputError(f"No {key} matches {str(override.input_line).partition('=')[2]}.")
        return grammar.parse([grammar.sweep(key, names)])[0]

    def _from_primary_config(self) -> list[Any]:
        """A user's own config may name registries, an eval set or a sweep."""
        invocation = self._invocation
        if not invocation.config_dirs or invocation.mode == "resume":
            return []
        fixed = [o for o in invocation.parsed if not o.is_sweep_override()]
        without_names = [
            str(o.input_line) for o in fixed if o.key_or_group not in ("eval", "model")
        ]
        try:
            values, hydra = self._composer.compose(without_names)
        except InputError:
            return []
        if not self._saved:
            library = invocation.library_of(values.get("registry"), values.get("catalog"))
            self._composer = invocation.composer(library)
        lines = [f"{key}={value}" for key, value in (hydra.sweeper.get("params") or {}).items()]
        if hydra.mode is not None and hydra.mode.name == "MULTIRUN":
            self._plan.is_sweep = True
        return grammar.parse(lines) if self._plan.is_sweep else []

    def _jobs(self, overrides: list[str]) -> Iterator[Job]:
        composer = self._composer
        name = grammar.last_value(grammar.parse(overrides), "eval_set")
        others = [line for line in overrides if not line.startswith("eval_set=")]
        if name is None or hosted_eval(str(name)):
            yield from self._members(
                [*others, grammar.assignment("eval", name)] if name else others
            )
            return
        section = composer.section("eval_set", str(name))
        patterns, near = section.get("evals"), composer.library.folder_at(section.get("registry"))
        if not isinstance(patterns, list) or not patterns:
            raise InputError(f"The eval set {name} needs `evals:` with a list of patterns.")
        for pattern in map(str, patterns):
            if hosted_eval(pattern):
                yield from self._members([grammar.assignment("eval", pattern), *others])
                continue
            members = composer.library.evals_matching(pattern, near)
            if not members:
                hint = closest(pattern, composer.library.names("eval"))
                error = f"In the eval set {name}, no eval matches '{pattern}'.{hint}"
                yield Job([grammar.assignment("eval", pattern), *others], error=error)
            for member in members:
                yield self.job(
                    [grammar.assignment("eval", _option(composer, member, near)), *others]
                )

    def _members(self, overrides: list[str]) -> Iterator[Job]:
        """One job or, for a group of another tool's tasks, one for each."""
        spec = (job := self.job(overrides)).spec
        is_new = spec and not (self._saved and self._saved.eval.name == spec.eval.name)
        if not (spec and is_new and issubclass(hosted := load_eval(spec.eval.class_), HostedEval)):
            yield job
        elif members := hosted.members(args := redaction.reveal(spec.eval.args)):
            self._plan.is_sweep, tool = True, spec.eval.name.split(".")[1]
            others = [line for line in overrides if not line.startswith("eval=")]
            for member in members:
                own = grammar.assignment("eval", f"{tool}/{args['task']}/{member}")
                yield from self._members([own, *others])
        else:
            is_chosen = spec.repeats > 1 or grammar.last_value(grammar.parse(overrides), "repeats")
            epochs, is_higher_better = hosted.defaults(args, spec.seed)
            settled: dict[str, object] = {} if is_chosen else {"repeats": epochs}
            if spec.eval.higher_is_better is None:
                settled["eval"] = spec.eval.model_copy(
                    update={"higher_is_better": is_higher_better}
                )
            yield replace(job, spec=spec.model_copy(update=settled))

    def job(self, overrides: list[str]) -> Job:
        invocation, composer = self._invocation, self._composer
        try:
            values, hydra = composer.compose(invocation.with_defaults(overrides))
            if values.pop("eval_set", None):
                raise InputError("Name an eval set on the command line, as eval_set=NAME.")
            self._note_launcher(hydra)
            if invocation.mode == "rescore" and self._saved and "eval" in invocation.keys:
                revisions.keep_prompts(values, self._saved)
            spec = freeze(values, composer, invocation.provenance(composer.library, self._saved))
            if self._saved and invocation.mode != "resume":
                asks_model = invocation.mode == "rerun"
                revisions.refuse_moved_key(
                    self._saved, spec, invocation.keys, asks_model=asks_model
                )
            return Job(overrides, spec)
        except InputError as error:
            if not self._plan.is_sweep or isinstance(error, UnknownName):
                raise
            return Job(overrides, error=redaction.scrub(str(error)))

    def _note_launcher(self, hydra: Any) -> None:
        if hydra.callbacks or not hydra.sweeper._target_.endswith(".BasicSweeper"):
            raise InputError(
                "Hydra's launchers work here, but not its callbacks or other sweepers."
            )
        if not hydra.launcher._target_.endswith(".BasicLauncher"):
            self._plan.launcher = OmegaConf.to_container(hydra.launcher)


def _refuse_unless_it_can_race(spec: RunSpec, launcher: object) -> None:
    if spec.shards > 1 or launcher is not None:
        raise InputError(
            "until=settled waits for each batch in one process, so it takes no shards and no "
            "launcher. Give shards=1, or until=null."
        )
    if spec.min_score is not None:
        raise InputError(
            "The score of a run that stops early is too imprecise to check against min_score. Add "
            "min_score=null, and use `evals compare --gate` instead."
        )
    if spec.recorder.name == "console":
        raise InputError("until=settled reads the run's log, so it cannot have recorder=console.")


def _option(composer: Composer, name: str, near: Any) -> str:
    """The plain name, unless another registry's eval of that name would be taken."""
    try:
        same = composer.library.find("eval", name) == composer.library.find("eval", name, near)
    except InputError:
        same = False
    return name if same else composer.option(name, near)


def _label(jobs: list[Job]) -> None:
    shared = set.intersection(*(set(job.overrides) for job in jobs))
    for job in jobs:
        own = [line for line in job.overrides if line not in shared]
        job.label = redaction.scrub(unescaped(" ".join(map(_shown, own))))


def _shown(override: str) -> str:
    key, _, value = override.partition("=")
    return f"eval={name_of(value)}" if key == "eval" else override.removeprefix("eval.args.")


def resumed(invocation: Invocation, saved: RunSpec) -> tuple[RunSpec, Any]:
    """The saved spec with the overrides, if those leave its results alone; and the launcher."""
    saved = as_it_was_asked(saved)
    if source := saved.provenance.rescore_of:
        found = relocated(Path(source), saved.provenance.rescore_of_id, invocation.source)
        saved = saved.with_provenance(rescore_of=str(found))
    if invocation.rows and invocation.rows.sha256 not in (f.sha256 for f in saved.provenance.data):
        raise InputError(
            "These are not the run's rows. Leave data out, or use rerun= for a new run."
        )
    asks_model = not saved.provenance.rescore_of
    revisions.refuse_moved_key(saved, saved, invocation.keys, asks_model=asks_model)
    if saved.provenance.keys is None:
        saved = saved.with_provenance(keys=invocation.keys_for(saved))
    if not invocation.overrides:
        return saved, None
    if invocation.multirun or "eval_set" in invocation.keys:
        raise InputError("resume= finishes what was started; it cannot start a sweep.")
    planner = Planner(invocation, saved)
    plan = planner.plan()
    changed, unchanged = plan.jobs[0].spec, planner.job([]).spec
    assert changed and unchanged
    revisions.refuse_changed_results(unchanged, changed)
    return changed.model_copy(
        update={"run_id": saved.run_id, "provenance": saved.provenance}
    ), plan.launcher
