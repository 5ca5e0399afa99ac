"""What an environment is, and how one on an MCP server is named."""

import os
import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, ClassVar, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from evals.core import InputError, JsonObject, Warn
from evals.core.settings import Settings
from evals.data.samples import Row


class ToolResult(NamedTuple):
    """What a tool gave back."""

    text: str
    #: The model is told, and may try again.
    failed: bool = False
    #: For a user's code that called it: what a Python tool returned or, if it failed, raised.
    value: object = None
    #: Its own time, if it had to wait for its turn.
    seconds: float | None = None


class Unvalidated(dict[str, Any]):
    """Arguments that a user's code passed. A Python tool gets them as they are."""


class Environment(ABC):
    """The tools and the state of one sample and repeat."""

    @abstractmethod
    async def call(self, name: str, arguments: JsonObject, timeout: float) -> ToolResult:
        """Raises TimeoutError after `timeout` seconds."""

    async def state(self) -> object:
        """As JSON, or None if it tells none."""
        return None

    def original(self, name: str) -> Callable[..., object]:
        """What a user's agent finds under this name. Raises AttributeError if there is nothing."""
        raise AttributeError(f"The environment has no {name}.")


class Toolbox(ABC):
    """Some tools, and the way to a sample's own copy of them."""

    #: Each with name, description and parameters.
    tools: list[JsonObject]

    @abstractmethod
    def open(self) -> AbstractAsyncContextManager[Environment]:
        """A fresh one, for the sample that is at work. Only `opening.opened` calls this."""

    async def offered(self) -> list[JsonObject]:
        """The tools of the sample that is at work."""
        return self.tools


class EnvironmentFactory(Toolbox):
    """What the config's `environment` names. It starts from the row, and has a final state."""

    #: The fields of a row that it reads, so that a table's columns are found by their names.
    row_fields: ClassVar[Sequence[str]] = ()

    @abstractmethod
    def start_of(self, sample: Row) -> str:
        """A digest of what decides the state in which this sample's environment starts."""

    def validate_sample(self, sample: Row, warn: Warn) -> None:
        """Raise InputError if no environment could be made for this sample."""


def variables_named(names: Iterable[str], key: str) -> dict[str, str]:
    """Those that the config passes on to a process. `key` is where it names them."""
    for name in (names := list(names)):
        if name not in os.environ:
            # A value put here by mistake must not be shown.
            shown = name if re.fullmatch(r"[A-Z_][A-Z\d_]*", name) else "that it names"
            raise InputError(f"{key} needs the variable {shown}, which is not set.")
    return {name: os.environ[name] for name in names}


def as_words(command: object) -> object:
    return shlex.split(command) if isinstance(command, str) else command


class McpServer(Settings):
    """How to reach an MCP server: a command to start, or a URL."""

    command: list[str] | None = Field(None, min_length=1)
    url: str | None = None
    #: The names of the variables that a command's process gets, beyond the basic ones.
    env: list[str] = Field(default_factory=list)
    #: The variable that holds a url's bearer token.
    api_key_env: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return {"url" if value.startswith(("http://", "https://")) else "command": value}

    _split = field_validator("command", mode="before")(as_words)

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either a command or a url")
        if self.api_key_env if self.command else self.env:
            raise ValueError("env goes with a command, and api_key_env with a url")
        if self.url and not self.url.startswith(("http://", "https://")):
            raise ValueError("the url must start with http:// or https://")
        return self
