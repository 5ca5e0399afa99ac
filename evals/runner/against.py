"""The A of a gate: a commit's system, or a saved run's replies, with the working tree's test."""

import contextlib
import inspect
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from evals.config.freeze import load_eval, relocation
from evals.config.invocation import Invocation
from evals.config.plan import Job, Plan
from evals.config.revisions import with_test_of
from evals.core import InputError
from evals.core.provenance import CodeVersion, DataFile, Ref
from evals.core.settings import validated
from evals.core.spec import RunSpec
from evals.engine.run_state import Part
from evals.runner.as_it_was import RECORDED, is_one_service
from evals.runner.at_commit.checkout import Checkout, checked_out
from evals.runner.at_commit.imports import use_the_working_tree
from evals.runner.at_commit.repository import Repository
from evals.runner.planning import plan_for
from evals.runner.result import Observer
from evals.runner.run import Run
from evals.store.events import new_run_id
from evals.store.folder import is_run_or_sweep
from evals.store.names import locate
from evals.util.classes import is_bundled
from evals.util.git import commit_time
from evals.util.paths import default_cache
from evals.util.redaction import map_text

#: The commit need not have the files that these name.
_OF_THE_TEST = re.compile(
    r"\+*(modelgraded|judge|embedder|eval\.args\.(checks|named_checks|modelgraded_spec_args))[.=]"
)


@dataclass
class Baseline:
    """What `--against` names."""

    name: str
    saved: Path | None = None
    checkout: Checkout | None = None

    @property
    def description(self) -> str:
        at = self.checkout
        return f"{self.name} ({at.commit[:7]})" if at else f"the run {self.saved}"


@contextlib.contextmanager
def baseline_named(name: str, output_dir: str) -> Iterator[Baseline]:
    """A run's folder comes first, then the repository's refs, a run's name, and a remote's refs."""
    repository, saved, commit = None, None, None
    with contextlib.suppress(InputError):
        repository = Repository()
    if repository:
        use_the_working_tree(repository)
    if is_run_or_sweep(Path(name)) or not (commit := repository and repository.commit_named(name)):
        with contextlib.suppress(InputError):
            saved = locate(name, output_dir)
    if saved and is_run_or_sweep(saved):
        yield Baseline(name, saved)
    elif repository and (commit := commit or repository.fetch(name)):
        with checked_out(repository, commit) as checkout:
            yield Baseline(name, checkout=checkout)
    else:
        refs = "a branch, a tag or a commit that this clone or its remote has by that name"
        raise InputError(
            f"--against {name} is neither a run in {output_dir} nor "
            + (f"{refs}." if repository else "a git ref, since this folder is in no repository.")
        )


def plan_of_a(baseline: Baseline, invocation: Invocation, of_b: Plan) -> Plan:
    """A job for each of B's. Nothing is sent before all of B's are known to be valid."""
    try:
        if baseline.checkout:
            earlier = _jobs_in(baseline.checkout, invocation)
        else:
            earlier = plan_for(Invocation([f"rescore={baseline.saved}"])).jobs
    except InputError as error:
        raise InputError(
            f"At {baseline.name}, which must take the same settings: {error}"
        ) from None
    today, jobs = [_validated(job, invocation) for job in of_b.jobs], []
    for job, (b, data) in zip(of_b.jobs, today, strict=True):
        a = _counterpart(job, earlier)
        a = (
            _regraded(a, b, data)
            if baseline.saved
            else _at_commit(a, b, data, baseline, invocation)
        )
        unchecked = {"shards": 1, "record_path": None, "run_id": new_run_id()}
        jobs.append(replace(job, spec=a.model_copy(update=unchecked)))
    return Plan(jobs, of_b.is_sweep)


def _validated(job: Job, invocation: Invocation) -> tuple[RunSpec, list[DataFile]]:
    """Its spec, and the files of its rows."""
    if not (spec := job.spec):
        raise InputError(f"{job.label}: {job.error}")
    if spec.until or spec.min_score is not None or spec.recorder.name == "console":
        raise InputError(
            "A gate compares two saved runs. It takes no until=, min_score= or recorder=console."
        )
    (trial := Run(spec, None, Observer(), Part("validate"), invocation.functions))()
    names = spec.eval.args.get("samples_jsonl"), spec.eval.args.get("dataset")
    return spec, [file for name, file in trial.files.read.items() if name in names]


def _jobs_in(checkout: Checkout, invocation: Invocation) -> list[Job]:
    """What the same settings come to among the commit's files."""
    root, path = re.escape(str(checkout.repository.root)), list(sys.path)
    # A registry is named inside a list, so its path is a part of an override.
    inside = re.compile(rf"(?<![\w./-]){root}(?![\w.-])")
    kept = (line for line in invocation.overrides if not _OF_THE_TEST.match(line))
    overrides = [inside.sub(lambda _: str(checkout.tree), line) for line in kept]
    folders = [str(checkout.counterpart(Path(each))) for each in invocation.config_dirs]
    token = relocation.set(checkout.committed)
    try:
        with contextlib.chdir(checkout.folder):
            return plan_for(
                Invocation(overrides, invocation.multirun, folders, invocation.config_name)
            ).jobs
    finally:
        sys.path[:] = path
        relocation.reset(token)


def _counterpart(job: Job, earlier: Sequence[Job]) -> RunSpec:
    b = job.spec
    assert b

    def likeness(other: Job) -> tuple[bool, ...]:
        a = other.spec
        same = (a.eval.name == b.eval.name, a.model.name == b.model.name) if a else ()
        return other.label == job.label, *same

    if not (a := (found := max(earlier, key=likeness)).spec):
        raise InputError(f"{found.label}: {found.error}")
    # An eval that has been added to a set has no earlier prompts.
    return (
        a.model_copy(update={"eval": b.eval}) if earlier[1:] and a.eval.name != b.eval.name else a
    )


def _regraded(a: RunSpec, b: RunSpec, data: list[DataFile]) -> RunSpec:
    """A row that the run never had ends in an error, and is left out."""
    spec = with_test_of(b, a, asks_again=False).model_copy(update={"tolerate_errors": 1.0})
    kept = {file.name: file for file in (*a.provenance.data, *data)}
    return spec.with_provenance(data=list(kept.values()), config_dirs=b.provenance.config_dirs)


def _at_commit(
    a: RunSpec, b: RunSpec, data: list[DataFile], baseline: Baseline, invocation: Invocation
) -> RunSpec:
    checkout = baseline.checkout
    assert checkout
    repository, code = checkout.repository, CodeVersion(commit=checkout.commit, edited=False)
    if is_one_service(a, b) or a.model.name == RECORDED:
        raise InputError(
            f"The replies of {a.model.label} do not come from the checkout of {baseline.name}, so "
            "B would answer for both. Save a run of the old version, and give that to --against."
        )
    _refuse_other_grading(b, checkout, baseline.name)
    own = a.model_dump(include={"model", "solver", "environment", "eval"})
    a = validated(RunSpec, a.model_dump() | map_text(own, lambda _, text: checkout.moved(text)))
    reuses = b.cache or "cache" not in invocation.keys
    ref = Ref(
        name=baseline.name, for_run=b.run_id, folder=str(repository.folder), reuses_replies=reuses
    )
    cache = str(Path(b.cache_path or default_cache()).expanduser().absolute())
    settings = {"label": baseline.description, "cache_path": cache, "provenance": b.provenance}
    return (
        with_test_of(b, a, asks_again=True)
        .model_copy(update=settings)
        .with_provenance(
            data=data,
            config_dirs=a.provenance.config_dirs,
            checkout=code,
            committed_at=commit_time(repository.root, code.commit),
            application=code if a.model.api == "python" else None,
            ref=ref,
        )
    )


def _refuse_other_grading(b: RunSpec, checkout: Checkout, name: str) -> None:
    """A user's eval class both asks and grades, so A would be graded by the commit's."""
    if is_bundled(found := load_eval(b.eval.class_)):
        return
    then = checkout.counterpart(file := Path(inspect.getfile(found)).absolute())
    if not then.is_file() or then.read_bytes() != file.read_bytes():
        raise InputError(
            f"{file.name} both asks and grades, and has changed since {name}. Give --against a "
            "saved run, whose replies today's class can grade."
        )
