"""Opening the ledger of a command that has several jobs or shards, and a budget."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from evals.runner.unit import Unit
from evals.store.events import is_paid, read_log
from evals.store.folder import LOG_FILE
from evals.store.ledger import Account, Ledger
from evals.store.tally import Tally


@contextlib.contextmanager
def shared_ledger(units: Sequence[Unit], home: Path | None) -> Iterator[Path | None]:
    """It starts with what the logs of `units` hold. Workers can reach `home`, if there is one."""
    has_budget = any(unit.spec.budget.usd or unit.spec.budget.tokens for unit in units)
    if not (has_budget and (units[1:] or units[0].spec.shards > 1)):
        yield None
        return
    # A run's folder that exists is taken for one that has started, so none is made here.
    parent = home and (home.absolute() if home.exists() else home.absolute().parent)
    if parent:
        parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".budget", ".", parent, ignore_cleanup_errors=True) as name:
        folder = Path(name)
        if parent:  # A cluster's workers may run as another user.
            folder.chmod(parent.stat().st_mode)
        for unit in units:
            for shard, log in _logs(unit):
                with (ledger := Ledger(folder, unit.spec.run_id, shard)).opened():
                    ledger.enter(_spent_in(log))
        yield folder


def _logs(unit: Unit) -> Iterator[tuple[int | None, Path]]:
    if unit.folder:
        yield from ((None, log) for log in unit.folder.glob(LOG_FILE))
        yield from ((int(log.parent.name), log) for log in unit.folder.glob(f"shards/*/{LOG_FILE}"))


def _spent_in(log: Path) -> Account:
    tally = Tally()
    for _, _, line in read_log(log):
        if is_paid(line):
            tally.add(line)
    return Account.of(tally)
