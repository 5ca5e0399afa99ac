"""`model=recorded`: the replies are in the data file already."""

from contextlib import suppress

from evals.core import InputError, Reply, Request, RowBackend, SampleError, Warn
from evals.data.fields import field_at, missing_field
from evals.data.recorded import recorded_reply
from evals.data.samples import Row, is_null


class RecordedBackend(RowBackend):
    """Answers with a column, or a dotted path, of the sample's own row."""

    is_free = True
    reply_field: str

    def __init__(self, field: str = "completion") -> None:
        self.reply_field = field

    def validate_sample(self, sample: Row, warn: Warn) -> None:
        if self._cell(sample) in ("", [""]):
            warn(
                f"{getattr(sample, 'where', 'A sample')} has an empty {self.reply_field}, and "
                "other rows may too. It is graded as an answer, so remove the row if it comes "
                "from a failed request.",
                "empty reply",
            )

    async def send(self, request: Request) -> Reply:
        sample = request.sample if isinstance(request.sample, dict) else {}
        self.validate_sample(sample, request.warn)
        if is_null(cell := self._cell(sample)):
            raise SampleError("no_saved_reply", f"The row's {self.reply_field} is null.")
        return recorded_reply(cell)

    def _cell(self, sample: Row) -> object:
        field = self.reply_field
        # The row as the file has it still holds the answer that ends a conversation.
        for row in (getattr(sample, "raw", sample), sample) if "." in field else (sample,):
            with suppress(LookupError):
                return field_at(row, field)
        raise InputError(f"{missing_field(sample, field)} Name it with model.args.field=COLUMN.")
