"""What the jobs and shards of one command have spent, in a folder that their processes share."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from evals.store.tally import Tally

if TYPE_CHECKING:
    import filelock

#: These take turns, so none may wait for another's live requests.
_in_this_process: set[str] = set()


class Account(NamedTuple):
    """What has been spent, and what is in flight."""

    usd: float = 0
    tokens: float = 0
    billed: float = 0
    #: How many requests are in flight to models, and to users' code.
    models: float = 0
    code: float = 0
    #: The share of the budget that is kept for them, and that for the requests in batches.
    kept: float = 0
    in_batches: float = 0

    @classmethod
    def of(cls, tally: Tally) -> "Account":
        return cls(
            tally.known_cost, tally.tokens, sum(s.billed for s in list(tally.spend.values()))
        )

    @classmethod
    def total(cls, accounts: "list[Account]") -> "Account":
        return cls(*map(sum, zip(*accounts, strict=True)))


class Ledger:
    """It lasts for one command. The runs' logs are the lasting record."""

    def __init__(self, folder: Path, run_id: str, shard: int | None) -> None:
        self._folder, self._run_id = folder, run_id
        self._name = run_id if shard is None else f"{run_id}.{shard}"
        self._turn = self._lock("ledger")
        self._accounts: dict[str, Account] = {}

    def _lock(self, name: str) -> "filelock.BaseFileLock":
        import filelock

        return filelock.FileLock(self._folder / f"{name}.lock", thread_local=False)

    @contextmanager
    def taking_part(self) -> Iterator[None]:
        """Nothing is in flight for a job that does not hold this lock, however its process died."""
        with self._lock(self._name):
            _in_this_process.add(self._name)
            try:
                yield
            finally:
                _in_this_process.remove(self._name)

    @contextmanager
    def opened(self) -> Iterator[None]:
        """For `others` and `enter`."""
        path = self._folder / "ledger.json"
        with self._turn:
            saved = json.loads(path.read_bytes()) if path.exists() else {}
            self._accounts = {name: Account(*each) for name, each in saved.items()}
            before = dict(self._accounts)
            yield
            if self._accounts != before:
                (draft := path.with_suffix(".new")).write_text(json.dumps(self._accounts), "ascii")
                draft.replace(path)

    def enter(self, own: Account) -> None:
        self._accounts[self._name] = own

    def others(self) -> Account:
        """A run's own log has what its shards spent, once they have been merged."""
        shards: dict[str, list[Account]] = defaultdict(list)
        wholes: dict[str, Account] = {}
        for name, account in self._accounts.items():
            run_id, is_shard, _ = name.partition(".")
            if name == self._name or run_id == self._name:
                continue
            if name in _in_this_process:
                account = account._replace(models=0, code=0)
            elif any(account[3:]) and not self._is_at_work(name):
                account = Account(*account[:3])
            if is_shard:
                shards[run_id].append(account)
            elif run_id != self._run_id:
                wholes[run_id] = account
        runs = [
            Account(*map(max, wholes.get(run_id, Account()), Account.total(shards[run_id])))
            for run_id in {*wholes, *shards}
        ]
        return Account.total(runs)

    def _is_at_work(self, name: str) -> bool:
        try:
            with self._lock(name).acquire(blocking=False):
                return False
        except TimeoutError:
            return True
