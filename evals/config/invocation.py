import copy
import functools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from evals.config import overrides as grammar
from evals.config.composer import Composer
from evals.config.source import BUNDLED_PRIMARY
from evals.core import InputError
from evals.core.model_spec import ANY_MODEL
from evals.core.provenance import CodeVersion, DataFile, KeyHome, Provenance, Sides
from evals.core.spec import RunSpec
from evals.models.keys import key_homes
from evals.registry.library import Library, existing_registries
from evals.store.events import now
from evals.store.folder import SWEEP_FILE
from evals.store.names import locate, locate_each
from evals.util.git import commit_time, version_in
from evals.util.quoting import command_line
from evals.util.redaction import conceal_override
from evals.util.user_code import Functions
from evals.version import __version__

MODES = ("rerun", "resume", "rescore")
VERSUS = "versus"


@dataclass
class Invocation:
    """What a command asks for, before anything is composed."""

    overrides: list[str]
    multirun: bool = False
    config_dirs: list[str] = field(default_factory=list)
    config_name: str = "config"
    #: What was passed from Python, and so is not in the overrides.
    rows: DataFile | None = None
    functions: Functions = field(default_factory=dict)
    #: What the user typed, if that was not these settings.
    command: str | None = field(init=False, default=None)
    #: The two runs that `versus=` names, and what is known of them once they are paired.
    versus: list[Path] = field(init=False, default_factory=list)
    sides: Sides | None = field(init=False, default=None)
    #: One of MODES, and the folder that it names.
    mode: str | None = field(init=False, default=None)
    source: Path = field(init=False, default=Path())

    def __post_init__(self) -> None:
        self._typed = list(self.overrides)
        # These are paths that Hydra never sees, so they need none of its quotes.
        modes = [line for line in self.overrides if line.partition("=")[0] in (*MODES, VERSUS)]
        self.overrides = [_as_typed(line) for line in self.overrides if line not in modes]
        if len(modes) > 1:
            raise InputError("Give only one of rerun=, resume=, rescore= and versus=.")
        self.parsed = grammar.parse(
            self.overrides, context=(["-m"] if self.multirun else []) + modes
        )
        for folder in self.config_dirs:
            if not Path(folder).is_dir():
                raise InputError(f"--config-dir {folder} is not a folder.")
        if modes:
            key, _, reference = modes[0].partition("=")
            if key == VERSUS:
                self.versus = locate_each(_two_in(reference), self.output_dir)
            else:
                self.mode, self.source = key, locate(_unquoted(reference), self.output_dir)

    @property
    def keys(self) -> set[str]:
        return {override.key_or_group for override in self.parsed}

    @property
    def output_dir(self) -> str:
        """Where the runs that it names are looked up."""
        return str(grammar.last_value(self.parsed, "output_dir") or "outputs")

    @property
    def names_a_sweep(self) -> bool:
        return bool(self.mode) and (self.source / SWEEP_FILE).is_file()

    def at(self, source: Path) -> Self:
        """The same command, for one run of the sweep that it names."""
        other = copy.copy(self)
        other.source, other._checkout = source, self._checkout
        return other

    @functools.cached_property
    def _checkout(self) -> CodeVersion | None:
        return version_in(Path())

    @functools.cached_property
    def _committed_at(self) -> str | None:
        return commit_time(Path(), self._checkout.commit) if self._checkout else None

    def library(self, saved: RunSpec | None = None) -> Library:
        return self.library_of(
            grammar.last_value(self.parsed, "registry"),
            grammar.last_value(self.parsed, "catalog"),
            saved,
        )

    def library_of(self, registries: Any, catalog: Any, saved: RunSpec | None = None) -> Library:
        registries = existing_registries(registries)
        existing_registries(catalog)
        if registries is None:
            registries = saved.registry if saved else []
        config_dirs = [*self.config_dirs, *(saved.provenance.config_dirs if saved else [])]
        existing = [folder for folder in dict.fromkeys(config_dirs) if Path(folder).is_dir()]
        catalog = catalog or (saved and saved.catalog)
        return Library(existing, registries, str(catalog) if catalog else None)

    def composer(self, library: Library, saved: RunSpec | None = None) -> Composer:
        if saved is None:
            return Composer(library, None, self.config_name)
        values = saved.model_dump(exclude={"run_id", "provenance"})
        if self.mode != "resume":
            values |= {"record_path": None, "allow_changed_data": False, "label": None}
            # A copied run's successor goes beside the copy.
            if Path(saved.output_dir).is_absolute():
                values["output_dir"] = str(self.source.resolve().parent)
        if self.mode == "rescore":
            values |= {"shards": 1}
        # A user's config.yaml may have changed since; only one that is asked for by name counts.
        is_named = self.config_name != "config" and self.mode != "resume"
        return Composer(library, values, self.config_name if is_named else BUNDLED_PRIMARY)

    def with_defaults(self, overrides: Sequence[str]) -> list[str]:
        sequential = os.environ.get("EVALS_SEQUENTIAL", "").lower() in ("1", "true", "yes")
        return (["concurrency=1"] if sequential else []) + list(overrides)

    def keys_for(self, saved: RunSpec | None) -> dict[str, KeyHome] | None:
        """None for as long as nobody has said where the key of a run with no such record goes."""
        is_said = any(re.fullmatch(r"(model|judge)(\.base_url)?", key) for key in self.keys)
        in_doubt = (
            saved and saved.provenance.keys is None and "base_url" not in saved.provenance.command
        )
        return None if in_doubt and not is_said else key_homes()

    def provenance(self, library: Library, saved: RunSpec | None = None) -> Provenance:
        flags = (["-m"] if self.multirun else []) + [
            f"--config-dir={folder}" for folder in self.config_dirs
        ]
        flags += [f"--config-name={self.config_name}"] if self.config_name != "config" else []
        data = {file.name: file for file in saved.provenance.data} if saved else {}
        data |= {self.rows.name: self.rows} if self.rows else {}
        rescored = saved.provenance if saved and self.mode == "rescore" else None
        is_other = bool(self.keys & {"eval", "eval.args.samples_jsonl"})
        return Provenance(
            version=__version__,
            command=self.command or command_line([*flags, *map(conceal_override, self._typed)]),
            created_at=now(),
            config_dirs=list(map(str, library.config_dirs)),
            rerun_of=saved.run_id if saved and self.mode == "rerun" else None,
            rescore_of=str(self.source.resolve()) if self.mode == "rescore" else None,
            rescore_of_id=saved.run_id if saved and self.mode == "rescore" else None,
            keys=self.keys_for(saved),
            data=list(data.values()),
            application=rescored and rescored.application,
            function=rescored and rescored.function,
            folder=str(Path.cwd()),
            checkout=rescored.checkout if rescored else self._checkout,
            committed_at=rescored.committed_at if rescored else self._committed_at,
            versus=self.sides or (saved.provenance.versus if saved and not is_other else None),
        )


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _two_in(text: str) -> list[str]:
    inside = _unquoted(text).removeprefix("[").removesuffix("]")
    names = [name.strip() for name in re.findall(r"""(?:'[^']*'|"[^"]*"|[^,])+""", inside)]
    if len(names) != 2:
        raise InputError("versus takes two runs, with no space between them: versus=[A,B].")
    return list(map(_unquoted, names))


def _as_typed(override: str) -> str:
    """As a number, version 1.10 would be 1.1, and would get that version's cached replies."""
    is_version = re.fullmatch(rf"\+*({ANY_MODEL}\.version|label)=[\d.,]+", override)
    return re.sub(r"\d[\d.]*", r"'\g<0>'", override) if is_version else override
