"""Which weights `model=hf/NAME` and its `args` stand for. Nothing here loads them."""

import hashlib
from fnmatch import fnmatch
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import Field, field_validator

from evals.core import InputError
from evals.core.model_spec import ModelSpec
from evals.core.settings import Settings, validated
from evals.util import jsonio

#: What is read of an adapter. A trainer leaves much else beside it.
ADAPTER_FILES = ("adapter_*", "*token*", "chat_template*", "vocab.*", "merges.txt", "*.model")


class LocalArgs(Settings):
    """The `args` of a local model."""

    revision: str | None = Field(None, min_length=1)
    dtype: Literal["auto", "float32", "float16", "bfloat16"] | None = None
    adapter: str | None = Field(None, min_length=1)

    @field_validator("revision", mode="before")
    @classmethod
    def _is_as_typed(cls, value: object) -> object:
        # The tag 1.10 has become 1.1 by now, which may be another tag.
        if isinstance(value, float):
            raise ValueError("it was read as a number, so quote it")
        return value


class Weights(NamedTuple):
    """Equal ones can share a loaded model."""

    name: str
    args: LocalArgs
    #: Of the files in an adapter's folder, which the next training may overwrite.
    adapter_digest: str | None

    @property
    def cache_scope(self) -> list[object]:
        """What decides the replies besides the name."""
        given = self.args.model_dump(exclude_none=True)
        return [given, self.adapter_digest] if given else []

    @property
    def served(self) -> str:
        """The name in each reply, by which `compare` sees that an adapter was trained again."""
        return f"{self.name}+{self.adapter_digest[:8]}" if self.adapter_digest else self.name


def weights_of(spec: ModelSpec, section: str) -> Weights:
    args = validated(LocalArgs, spec.args, f"{section}.args")
    folder = folder_of(args.adapter) if args.adapter else None
    return Weights(spec.name, args, _digest(folder) if folder and folder.is_dir() else None)


def refuse_wrong_folders(weights: Weights, section: str) -> None:
    # Transformers would ignore the revision.
    if weights.args.revision and folder_of(weights.name):
        raise InputError(
            f"{section}.args.revision needs a repository, and {weights.name} is a folder."
        )
    if (adapter := weights.args.adapter) and (folder := folder_of(adapter)):
        if not folder.is_dir():
            raise InputError(f"{section}.args.adapter={adapter}: there is no such folder.")
        if not (folder / "adapter_config.json").is_file():
            raise InputError(f"{section}.args.adapter={adapter} has no adapter_config.json.")


def folder_of(name: str) -> Path | None:
    """None if the name is a repository's."""
    path = Path(name).expanduser() if name.startswith("~") else Path(name)
    return path if name.startswith((".", "/", "~")) or path.is_dir() else None


def _digest(folder: Path) -> str:
    digests = {}
    for path in sorted(folder.iterdir()):
        if path.is_file() and any(fnmatch(path.name, pattern) for pattern in ADAPTER_FILES):
            with path.open("rb") as file:
                digests[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return jsonio.digest(digests, 32)
