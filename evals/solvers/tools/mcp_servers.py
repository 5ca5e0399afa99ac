"""Tools from an MCP server. A sample has a connection to itself, so a hang fails it alone."""

import logging
import os
import re
import shlex
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import AsyncExitStack, ExitStack, contextmanager
from typing import Any

import anyio
import httpx2
import mcp
from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.types import INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, PARSE_ERROR

from evals.core import Halt, InputError, SampleError, SampleKey, excerpt
from evals.data.storage import scratch_file
from evals.engine.scope import current_scope
from evals.solvers.tools.toolbox import McpServer, RunTool, ToolResult
from evals.util import jsonio, redaction

_LEAST_START_SECONDS = 30.0
# The SDK's own limit is 1 MiB, which one image or page passes.
_LARGEST_EVENT = 32 * 2**20
# These say that no tool was reached, or that its answer was lost.
_BROKEN_EXCHANGE = (INVALID_REQUEST, METHOD_NOT_FOUND, PARSE_ERROR)
# The SDK gives a server a process group, but kills it only if the server will not leave. This
# shell leads the group, and also ends what a server leaves behind when it exits or crashes.
_SWEEPER = ["/bin/sh", "-c", '"$@"; kill -s KILL -- -$$', "sh"] if os.name == "posix" else []

# The SDK logs a traceback for each fault that is reported here as a sample's error.
for _name in "mcp", "client":
    logging.getLogger(_name).addHandler(logging.NullHandler())


class _Connection:
    """One session with a server, held open by a task of its own."""

    def __init__(self, portal: BlockingPortal, server: McpServer, timeout: float) -> None:
        self._portal, self._server = portal, server
        self._stderr = scratch_file()
        self._ready: Future[mcp.Client] = Future()
        self._scope: anyio.CancelScope = portal.call(anyio.CancelScope)
        self._timeout = max(timeout, _LEAST_START_SECONDS)
        #: The status of the latest HTTP exchange, which the SDK's errors do not give.
        self._status = 200
        self.broken = False
        self.ended = portal.start_task_soon(self._hold)

    async def _hold(self) -> None:
        """The SDK stops the server as this task leaves the client."""
        with self._scope:
            async with AsyncExitStack() as stack:
                client = mcp.Client(await self._transport(stack))
                self._ready.set_result(await stack.enter_async_context(client))
                await anyio.sleep_forever()

    async def _transport(self, stack: AsyncExitStack) -> Any:
        server = self._server
        if server.url:
            headers = {"Authorization": f"Bearer {key}"} if (key := _key_of(server)) else {}
            hooks = {"response": [self._note_status]}
            # Each call has a timeout of its own.
            client = httpx2.AsyncClient(headers=headers, timeout=None, event_hooks=hooks)
            stack.push_async_callback(client.aclose)
            return streamable_http_client(
                server.url, http_client=client, max_sse_event_size=_LARGEST_EVENT
            )
        command, *args = *_SWEEPER, *(server.command or [])
        env = {name: os.environ[name] for name in server.env}
        stderr = stack.enter_context(self._stderr.open("w", encoding="utf-8"))
        return stdio_client(StdioServerParameters(command=command, args=args, env=env), stderr)

    async def _note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._status = response.status_code
        # The SDK limits only the results that come as events.
        if int(response.headers.get("content-length", 0)) > _LARGEST_EVENT:
            raise httpx2.ReadError(f"a result is past the limit of {_LARGEST_EVENT >> 20} MB")

    def _client(self) -> mcp.Client:
        either: list[Future[Any]] = [self._ready, self.ended]
        wait(either, self._timeout, "FIRST_COMPLETED")
        if self.ended.done() or not self._ready.done():
            raise self._dead(self.ended.exception() if self.ended.done() else "it did not start")
        return self._ready.result()

    def _dead(self, cause: Any) -> SampleError:
        self.broken = True
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        said = excerpt(self._stderr.read_text("utf-8", "replace").strip().rpartition("\n")[2])
        said = f"HTTP {self._status}" if self._status >= 400 else said
        name = self._server.url or shlex.join(self._server.command or [])
        message = f"The MCP server {name} failed: {excerpt(cause or 'it closed')}. {said}"
        return SampleError("tool_server", redaction.scrub(message.strip()))

    def list_tools(self) -> list[dict[str, Any]]:
        async def pages(client: mcp.Client) -> list[Any]:
            with anyio.fail_after(self._timeout):
                page = await client.list_tools()
                tools = list(page.tools)
                while page.next_cursor:
                    page = await client.list_tools(cursor=page.next_cursor)
                    tools += page.tools
                return tools

        client = self._client()
        try:
            listed = self._portal.call(pages, client)
        except Exception as error:
            raise self._dead(error) from error
        return [
            {
                "name": tool.name,
                "description": tool.description or "",
                "parameters": tool.input_schema,
            }
            for tool in listed
        ]

    def run(self, name: str, arguments: dict[str, Any], timeout: float) -> ToolResult:
        async def call(client: mcp.Client) -> Any:
            with anyio.fail_after(timeout):
                return await client.call_tool(name, arguments)

        client = self._client()
        try:
            result = self._portal.call(call, client)
        except TimeoutError:
            self.broken = True
            raise
        except (ConnectionClosedError, SessionNotFoundError) as error:
            raise self._dead(error) from error
        except MCPError as error:
            refused = self._status >= 400 and error.code != INVALID_PARAMS
            if refused or error.code in _BROKEN_EXCHANGE:
                raise self._dead(error) from error
            return ToolResult(error.message, True)
        except Exception as error:
            raise self._dead(error) from error
        parts = [_as_text(part) for part in result.content]
        structured = result.structured_content
        text = "\n".join(parts) or ("" if structured is None else jsonio.dumps(structured))
        return ToolResult(text, bool(result.is_error))

    def begin_closing(self) -> None:
        if not self.ended.done():
            self._portal.call(self._scope.cancel)

    def close(self) -> None:
        self.begin_closing()
        wait([self.ended])


def _as_text(part: Any) -> str:
    """A tool's message in the chat API holds text alone."""
    inner = getattr(part, "resource", part)
    marker = f"{part.type}: {inner.uri}" if hasattr(inner, "uri") else part.type
    return getattr(inner, "text", f"[{marker}]")


def _key_of(server: McpServer) -> str | None:
    return os.environ[server.api_key_env].strip() if server.api_key_env else None


class McpTools:
    """One server's tools. No connection serves two samples, since a server may keep state."""

    def __init__(self, server: McpServer, timeout: float, resources: ExitStack) -> None:
        for name in filter(None, [*server.env, server.api_key_env]):
            if name not in os.environ:
                # A value put here by mistake must not be shown.
                shown = name if re.fullmatch(r"[A-Z_][A-Z\d_]*", name) else "that it names"
                raise InputError(f"solver.args.mcp needs the variable {shown}, which is not set.")
        redaction.register_key(_key_of(server) or "")
        self._server, self._timeout = server, timeout
        self._portal = resources.enter_context(start_blocking_portal())
        resources.callback(self._close)
        self._lock = threading.Lock()
        self._open: list[_Connection] = []
        #: By the sample that has used each. The one that only listed the tools has None.
        self._idle: dict[SampleKey | None, _Connection] = {}
        self._closed = False
        try:
            with self._connection(None) as connection:
                self.tools = connection.list_tools()
        except SampleError as error:
            raise InputError(str(error)) from error

    @contextmanager
    def borrow(self) -> Iterator[RunTool]:
        trial = current_scope().trial
        with self._connection(trial.key if trial else None) as connection:
            yield connection.run

    @contextmanager
    def _connection(self, sample: SampleKey | None) -> Iterator[_Connection]:
        with self._lock:
            if self._closed:
                raise Halt("Stopped.")
            connection = self._idle.pop(sample, None) or self._idle.pop(None, None)
            # The one that has been idle longest makes room for a new one.
            stale = None if connection or not self._idle else self._idle.pop(next(iter(self._idle)))
        if stale:
            stale.close()
        connection = connection or self._opened()
        try:
            yield connection
        finally:
            with self._lock:
                is_kept = not connection.broken and sample not in self._idle
                if is_kept:
                    self._idle[sample] = connection
            if not is_kept:
                connection.close()

    def _opened(self) -> _Connection:
        connection = _Connection(self._portal, self._server, self._timeout)
        with self._lock:
            if not self._closed:
                self._open = [each for each in self._open if not each.ended.done()] + [connection]
                return connection
        connection.close()
        raise Halt("Stopped.")

    def _close(self) -> None:
        with self._lock:
            self._closed = True
        for connection in self._open:
            connection.begin_closing()
        wait([connection.ended for connection in self._open])
