"""What an environment is, and how one on an MCP server is named."""

import shlex
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple, Protocol, Self

from pydantic import Field, field_validator, model_validator

from evals.core import JsonObject
from evals.core.settings import Settings


class ToolResult(NamedTuple):
    """What a tool gave back."""

    text: str
    #: The model is told, and may try again.
    failed: bool = False


class Environment(Protocol):
    """The tools and the state of one sample and repeat."""

    async def call(self, name: str, arguments: JsonObject, timeout: float) -> ToolResult:
        """Raises TimeoutError after `timeout` seconds."""


class Toolbox(Protocol):
    """Where a run's environments come from."""

    #: Each with name, description and parameters.
    tools: list[JsonObject]

    def open(self) -> AbstractAsyncContextManager[Environment]:
        """A fresh one, which is closed when its episode ends."""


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

    @field_validator("command", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        return shlex.split(value) if isinstance(value, str) else value

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either a command or a url")
        if self.api_key_env if self.command else self.env:
            raise ValueError("env goes with a command, and api_key_env with a url")
        if self.url and not self.url.startswith(("http://", "https://")):
            raise ValueError("the url must start with http:// or https://")
        return self
