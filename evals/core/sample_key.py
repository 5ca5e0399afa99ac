"""What names a sample within a run."""

from typing import NamedTuple


class SampleKey(NamedTuple):
    """One repeat of one sample. An id alone is not enough: each sample loop uses the same ones."""

    #: None stands for what an eval does outside its sample loops.
    sample_id: str | None
    repeat: int = 0
    #: Which of the eval's calls to `eval_all_samples` it belongs to.
    loop: int = 0

    @property
    def row(self) -> int:
        """The sample's position in the data, or -1 if its id does not say."""
        number = (self.sample_id or "").rpartition(".")[2]
        return int(number) if number.isdecimal() else -1

    @property
    def place(self) -> tuple[int, int, str, int]:
        """Sorts samples as the data has them."""
        return self.loop, self.row, self.sample_id or "", self.repeat

    @property
    def sample(self) -> "SampleKey":
        """The key that all of a sample's repeats share."""
        return SampleKey(self.sample_id, 0, self.loop)
