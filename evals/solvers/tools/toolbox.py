import shlex
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, Self

from pydantic import Field, field_validator, model_validator

from evals.core.spec import Settings


class ToolResult(NamedTuple):
    """What a tool gave back."""

    text: str
    #: The model is told, and may try again.
    failed: bool = False


#: Takes a tool's name, its arguments and a timeout, past which it raises TimeoutError.
RunTool = Callable[[str, dict[str, Any], float], ToolResult]


class Toolbox(Protocol):
    """A source of tools, as the tool loop needs it."""

    #: Each with name, description and parameters.
    tools: list[dict[str, Any]]

    def borrow(self) -> AbstractContextManager[RunTool]:
        """The tools, for one sample's use."""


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
