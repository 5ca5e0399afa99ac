"""What a saved config says of where its run came from."""

from pydantic import (
    Field,
)

from evals.core.settings import Settings

CONFIG_FORMAT = 1


class DataFile(Settings):
    """A file that a run read: the name it was given by, where it was, and its hash."""

    name: str
    path: str
    sha256: str


class CodeVersion(Settings):
    """The git commit that a folder was at."""

    commit: str
    edited: bool
    #: Tells one set of uncommitted edits from another.
    edits_hash: str | None = None

    def __str__(self) -> str:
        return self.commit[:10] + (f", edited ({self.edits_hash})" if self.edited else "")


class SavedRun(Settings):
    """Another run, and where it was."""

    run_id: str
    path: str


class Race(Settings):
    """What a run with `until=settled` is held against."""

    #: None for the baseline itself, for a rescore, and for a run that holds both sides.
    baseline: SavedRun | None = None
    #: How many runs of its command share one error rate.
    family: int = 1


class Side(Settings):
    """One of the two runs whose replies a judge compares."""

    run_id: str
    name: str


class Sides(Settings):
    """The runs of `versus=`."""

    a: Side
    b: Side
    #: The samples that both were asked and A answered, and the rest.
    pairs: int
    unpaired: int


class Draw(Settings):
    """Some rows of a run, asked again to confirm a comparison."""

    #: The ids of A and B, and of the one whose rows these are.
    between: tuple[str, str]
    of: str
    round: int
    #: Their places in the data.
    rows: list[int]
    #: Why A could not be asked again, if only B is.
    why_alone: str | None = None


class Ref(Settings):
    """Marks a run of the code at `provenance.checkout`, rather than that of the working tree."""

    #: As it was typed.
    name: str
    #: The run that it is compared with.
    for_run: str
    #: The folder that it runs in, within the repository.
    folder: str = "."
    #: False if the user has turned the cache off.
    reuses_replies: bool = True


class KeyHome(Settings):
    """Where the environment said that a key belongs."""

    address: str
    #: Six digits of the key's hash.
    mark: str


class Provenance(Settings):
    """Where a run came from."""

    format: int = CONFIG_FORMAT
    version: str
    command: str
    created_at: str
    config_dirs: list[str] = Field(default_factory=list)
    rerun_of: str | None = None
    rescore_of: str | None = None
    rescore_of_id: str | None = None
    data: list[DataFile] = Field(default_factory=list)
    application: CodeVersion | None = None
    #: Of an application that is a function: a digest of its `source`, and each bound argument.
    function: dict[str, str] | None = None
    #: The folder that the command was given in, and its commit.
    folder: str | None = None
    checkout: CodeVersion | None = None
    committed_at: str | None = None
    race: Race | None = None
    versus: Sides | None = None
    draw: Draw | None = None
    ref: Ref | None = None
    #: By the key's variable.
    keys: dict[str, KeyHome] | None = None
