"""What a run's folder keeps of each batch, so that no kill loses one or sends it twice."""

from pathlib import Path

from pydantic import BaseModel

from evals.core import JsonObject
from evals.core.settings import validated
from evals.store.folder import read_versioned
from evals.util.paths import write_text

BATCH_FORMAT = 1
BATCHES = "batches"


class BatchRecord(BaseModel, defer_build=True):
    """It is written before the batch is created, and again when that has an id and has ended."""

    format: int = BATCH_FORMAT
    #: Names its files, and is in the batch's metadata or else in each of its requests' ids.
    tag: str
    role: str
    model: str
    #: The API of its requests. Without one, it is `model.api`.
    api: str | None = None
    address: str
    api_key_env: str | None
    written_at: float
    input_file_id: str | None = None
    #: The provider's newest batch before this one, if that is all there is to find it by.
    follows: str | None = None
    #: Each set of parameters that was sent and, by ticket, which of them each request has.
    params: list[JsonObject]
    tickets: dict[str, int]
    #: Roughly how many its prompts have.
    tokens: int = 0
    id: str | None = None
    #: While its id is lost, the batches that may be it. They may all be someone else's.
    candidates: list[str] | None = None
    #: How it ended, once its results are in the folder.
    ended: str | None = None

    def save(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        write_text(self.path(folder), self.model_dump_json() + "\n")

    def path(self, folder: Path) -> Path:
        return folder / f"{self.tag}.json"

    def results(self, folder: Path) -> Path:
        """The lines of the provider's output and error files."""
        return folder / f"{self.tag}.jsonl"

    def failures_seen(self, folder: Path) -> Path:
        """The tickets whose failed lines are in the log. A reply shows there by itself."""
        return folder / f"{self.tag}.seen"


def records_in(folder: Path) -> list[BatchRecord]:
    """The oldest first. `folder` is the one named BATCHES."""
    records = (
        validated(BatchRecord, read_versioned(path, BATCH_FORMAT), str(path))
        for path in folder.glob("[!.]*.json")
    )
    return sorted(records, key=lambda record: record.written_at)


def running_in(run: Path) -> list[BatchRecord]:
    """Those of a run and its shards that are not known to have ended."""
    folders = run / BATCHES, *run.glob(f"shards/*/{BATCHES}")
    return [record for folder in folders for record in records_in(folder) if not record.ended]
