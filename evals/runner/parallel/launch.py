"""Running units of work: here, or through one of Hydra's launchers."""

import contextlib
import logging
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from itertools import chain
from pathlib import Path
from typing import Any

from evals.config import overrides as grammar
from evals.config.composer import plain_loader
from evals.core import InputError, excerpt
from evals.core.exit_codes import BAD_INPUT, INCOMPLETE, INTERRUPTED
from evals.runner.early_stopping import EarlyStopping, job_groups
from evals.runner.parallel.mailbox import LAUNCH, Mailbox
from evals.runner.parallel.relay import JobState, Relay
from evals.runner.parallel.worker import WorkerJob
from evals.runner.result import JobResult, Observer
from evals.runner.side_by_side import SideBySide, has_batches
from evals.runner.unit import LOST, NOT_RUN, Unit
from evals.util import redaction

logger = logging.getLogger("evals")

_SECONDS_BETWEEN_POLLS = 0.2
# After Ctrl-C, a worker that is still starting needs this long to see it; a queued one, any time.
_SECONDS_FOR_LATE_WORKERS = 15


def parallel_or_none(launcher: Any) -> Any:
    """Given one worker, joblib would run the jobs in this process, as we do without it."""
    if _is(launcher, "JoblibLauncher"):
        import joblib

        if launcher["n_jobs"] == 0:
            raise InputError("hydra.launcher.n_jobs cannot be 0. For every core, give -1.")
        if isinstance(launcher["n_jobs"], int) and joblib.effective_n_jobs(launcher["n_jobs"]) == 1:
            return None
    return launcher


def run_here(units: Sequence[Unit], observer: Observer) -> list[JobResult]:
    places = job_groups(units)
    groups = [[units[place] for place in group] for group in places]
    if groups[1:] and any(map(has_batches, units)):
        ended = SideBySide(groups, _run_group, observer)()
    else:
        ended = list(_one_after_another(groups, observer))
    results = dict(zip(chain(*places), chain(*ended), strict=True))
    return [results[place] for place in range(len(units))]


def _one_after_another(groups: list[list[Unit]], observer: Observer) -> Iterator[list[JobResult]]:
    skipped_as = None
    for group in groups:
        if skipped_as is not None:
            yield [JobResult(None, None, NOT_RUN, skipped_as, unit.label) for unit in group]
            continue
        yield (ended := _run_group(group, observer))
        if any(result.exit_code == INTERRUPTED for result in ended):
            skipped_as = INTERRUPTED
        elif any(map(Unit.stops_the_rest, group, ended)):
            skipped_as = INCOMPLETE


def _run_group(group: Sequence[Unit], observer: Observer) -> list[JobResult]:
    if group[0].spec.until:
        return EarlyStopping(group, observer)()
    observer.ended(result := group[0](observer))
    return [result]


def launch(
    units: Sequence[Unit], launcher: Any, observer: Observer, scratch: Path
) -> list[JobResult]:
    results: dict[int, JobResult] = {}
    losses: Counter[int] = Counter()
    batches = [list(range(len(units)))] if units else []
    while batches:
        batch = batches.pop(0)
        attempt = _Launch([units[n] for n in batch], launcher, observer, scratch)
        results |= zip(batch, attempt(), strict=True)
        if attempt.interrupted:
            for number in (n for waiting in batches for n in waiting):
                results[number].exit_code = INTERRUPTED
            break
        jobs = dict(zip(batch, attempt.jobs, strict=True))
        lost = [number for number, job in jobs.items() if job.lost]
        losses.update(lost)
        # When one of its workers dies, joblib kills the others and drops the jobs that wait. Which
        # was the cause is not known, so a job that is lost twice has its last try alone.
        if attempt.pool_broke and lost and (len(batch) > 1 or losses[lost[0]] == 1):
            left = [number for number, job in jobs.items() if not job.result and not job.skipped]
            together = [number for number in left if losses[number] < 2]
            batches += filter(None, [together, *([n] for n in left if n not in together)])
            logger.warning("joblib stopped all its workers, since one died. Starting them again.")
    return [results[number] for number in range(len(units))]


class _Launch:
    """One call of a launcher. It blocks, so it gets a thread, while this one follows the jobs."""

    def __init__(
        self, units: Sequence[Unit], launcher: Any, observer: Observer, scratch: Path
    ) -> None:
        self._launcher = launcher
        self._mailbox = Mailbox.create(scratch, units)
        self._relay = Relay(self._mailbox, units, observer)
        self.jobs = self._relay.jobs
        self.interrupted = False
        self._returned: list[JobResult | None] = []
        self._error: Exception | None = None
        self._over = threading.Event()

    @property
    def pool_broke(self) -> bool:
        return isinstance(self._error, BrokenExecutor)

    def __call__(self) -> list[JobResult]:
        with self._mailbox.lock(LAUNCH):
            self._see_through()
        return self._results()

    def _see_through(self) -> None:
        try:
            threading.Thread(target=self._call_launcher, daemon=True).start()
            self._follow(float("inf"))
        except KeyboardInterrupt:
            self.interrupted = True
            self._mailbox.flag("stop").touch()
            self._follow(time.monotonic() + _SECONDS_FOR_LATE_WORKERS)
        finally:
            _dismiss_workers(self._launcher)

    def _results(self) -> list[JobResult]:
        for job, returned in zip(self.jobs, self._returned, strict=False):
            if returned and not job.result:
                self._relay.end(job, returned)
        if self._returned or self.pool_broke or all(job.result or job.lost for job in self.jobs):
            self._mailbox.remove()
        return [job.result or self._without_result(job) for job in self.jobs]

    def _follow(self, deadline: float) -> None:
        """Until the launcher is done or the deadline is past, and no job is at work."""
        while True:
            over = self._over.is_set() or time.monotonic() > deadline
            self._relay.poll()
            if over and not self._relay.at_work:
                return
            (time.sleep if over else self._over.wait)(_SECONDS_BETWEEN_POLLS)

    def _without_result(self, job: JobState) -> JobResult:
        result = JobResult(problem=LOST if job.lost else NOT_RUN, label=job.unit.label)
        if self.interrupted:
            result.exit_code = INTERRUPTED
        elif self._error and not job.lost and not job.skipped:
            cause = excerpt(redaction.scrub(str(self._error.__cause__ or self._error)), 400)
            result.problem = f"The launcher failed: {type(self._error).__name__}: {cause}"
            if not any(other.read_up_to for other in self.jobs):
                result.exit_code = BAD_INPUT
        return result

    def _call_launcher(self) -> None:
        if sys.platform != "win32":
            # What this thread starts inherits the mask, so a terminal's Ctrl-C comes to us alone.
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self._returned = _through_hydra(self._launcher, self._mailbox, len(self.jobs))
        except Exception as error:
            self._error = error
        finally:
            self._over.set()


def _through_hydra(launcher: Any, mailbox: Mailbox, count: int) -> list[JobResult | None]:
    from hydra._internal.callbacks import Callbacks
    from hydra.core.plugins import Plugins
    from hydra.types import HydraContext, RunMode
    from omegaconf import open_dict

    # A worker composes only a unit's number: it needs no registry, and its files hold no secret.
    loader = plain_loader()
    settings = [
        grammar.assignment("hydra.sweep.dir", str(mailbox.folder.parent).replace("${", "\\${")),
        "hydra.sweep.subdir=.",
        "hydra.output_subdir=null",
        "hydra.job.chdir=false",
        "hydra/job_logging=none",
        "hydra/hydra_logging=none",
    ]
    config = loader.load_configuration(None, settings, RunMode.MULTIRUN)
    with open_dict(config):
        config.hydra.launcher = launcher
        if _is(launcher, "RayLauncher"):
            # Else the plugin sets a size, which Ray refuses for a cluster that is already up.
            config.hydra.launcher.ray.init.setdefault("object_store_memory", None)
    context = HydraContext(config_loader=loader, callbacks=Callbacks(config))
    task = WorkerJob(mailbox, _is(launcher, "SlurmLauncher"), _is(launcher, "JoblibLauncher"))
    plugin = Plugins.instance().instantiate_launcher(context, task, config)
    return [job.return_value for job in plugin.launch([[f"+unit={n}"] for n in range(count)], 0)]


def _dismiss_workers(launcher: Any) -> None:
    """joblib keeps its workers for the next call, with the code and the keys that they had."""
    if _is(launcher, "JoblibLauncher"):
        from joblib.externals.loky import get_reusable_executor

        with contextlib.suppress(BrokenExecutor):
            get_reusable_executor(reuse=True).shutdown(kill_workers=True)


def _is(launcher: Any, class_name: str) -> bool:
    return launcher is not None and launcher["_target_"].endswith(f".{class_name}")
