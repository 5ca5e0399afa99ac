"""The jobs that an invocation asks for, also where it reruns or rescores a whole sweep."""

import os
from pathlib import Path

from evals.config.invocation import Invocation
from evals.config.plan import Job, Plan, Planner
from evals.core import InputError, JsonObject
from evals.core.spec import RunSpec
from evals.runner.baselines import assign_baselines
from evals.runner.versus import with_pairs
from evals.store.folder import (
    CONFIG_FILE,
    SWEEP_FILE,
    job_words,
    key_in,
    read_manifest,
    read_spec,
    spec_from,
)


def plan_for(invocation: Invocation) -> Plan:
    if invocation.versus:
        invocation = with_pairs(invocation)
    is_resumed = invocation.mode == "resume"
    follows_a_sweep = invocation.names_a_sweep and not is_resumed
    plan = _after_sweep(invocation) if follows_a_sweep else Planner(invocation).plan()
    if not is_resumed:
        assign_baselines(plan, invocation)
    return plan


def _after_sweep(invocation: Invocation) -> Plan:
    plan, seen = Plan(is_sweep=True), []
    replaced = {*map(key_in, invocation.keys), "label"}
    for saved in read_manifest(invocation.source)["jobs"]:
        words = job_words(saved["label"])
        kept = [word for word in words if not {key_in(word), _group(word)} & replaced]
        for job in _successors(saved, invocation, plan):
            job.label = " ".join([*kept, *job_words(job.label)])
            asked = job.spec and job.spec.model_dump(exclude={"run_id", "provenance"})
            # Jobs that differed only in what the overrides replace would be paid for twice.
            if invocation.mode == "rescore" or kept == words or not asked or asked not in seen:
                plan.jobs.append(job)
            seen.append(asked)
    plan.require_a_valid_job()
    return plan


def _group(word: str) -> str:
    """Choosing another model replaces `model.params.temperature` too."""
    return key_in(word).partition(".")[0]


def _successors(saved: JsonObject, invocation: Invocation, plan: Plan) -> list[Job]:
    folder, spec = saved_job(saved, invocation.source)
    if not (folder and spec) or (invocation.mode == "rescore" and not folder.exists()):
        why = saved["error"] or "Finish that sweep with resume=."
        return [Job([], error=f"It was not run in {invocation.source}. {why}")]
    try:
        own = Planner(invocation.at(folder), spec).plan()
    except InputError as error:
        return [Job(invocation.overrides, error=str(error), source=folder)]
    plan.launcher = own.launcher
    for job in own.jobs:
        job.source = folder
    return own.jobs


def saved_job(saved: JsonObject, sweep: Path) -> tuple[Path | None, RunSpec | None]:
    """The folder and the spec of a job in a sweep's manifest. It may not have started."""
    folder = Path(os.path.normpath(sweep / saved["folder"])) if saved["folder"] else None
    if folder and (folder / CONFIG_FILE).exists():
        return folder, read_spec(folder)
    return folder, saved["config"] and spec_from(saved["config"], sweep / SWEEP_FILE)
