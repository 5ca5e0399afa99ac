"""Tools from an MCP server. Each sample has a connection, and any process, to itself."""

import asyncio
import logging
import os
import re
import shlex
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from typing import Any

import anyio
import httpx2
import mcp
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.types import INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, PARSE_ERROR, Tool

from evals.core import Halt, InputError, JsonObject, SampleError, excerpt
from evals.data.storage import scratch_file
from evals.engine.scope import at_work
from evals.environments.base import Environment, McpServer, Toolbox, ToolResult
from evals.environments.mcp_results import result_text
from evals.environments.opening import held
from evals.util import redaction
from evals.util.event_loop import spawn, wait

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


class _Connection(Environment):
    """One session with a server, held open by a task of its own."""

    def __init__(self, server: McpServer, timeout: float) -> None:
        self._server = server
        self._stderr = scratch_file()
        self._ready: asyncio.Future[mcp.Client] = asyncio.Future()
        self._scope = anyio.CancelScope()
        self._timeout = max(timeout, _LEAST_START_SECONDS)
        #: The status of the latest HTTP exchange, which the SDK's errors do not give.
        self._status = 200
        self._ended = spawn(self._hold())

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

    async def client(self) -> mcp.Client:
        either: list[asyncio.Future[Any]] = [self._ready, self._ended]
        await asyncio.wait(either, timeout=self._timeout, return_when=asyncio.FIRST_COMPLETED)
        if self._ended.done() or not self._ready.done():
            raise self._dead(self._ended.exception() if self._ended.done() else "it did not start")
        return self._ready.result()

    def _dead(self, cause: Any) -> SampleError:
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        said = excerpt(self._stderr.read_text("utf-8", "replace").strip().rpartition("\n")[2])
        said = f"HTTP {self._status}" if self._status >= 400 else said
        name = self._server.url or shlex.join(self._server.command or [])
        message = f"The MCP server {name} failed: {excerpt(cause or 'it closed')}. {said}"
        return SampleError("tool_server", redaction.scrub(message.strip()))

    async def list_tools(self) -> list[JsonObject]:
        client = await self.client()
        try:
            with anyio.fail_after(self._timeout):
                listed = await _all_pages(client)
        except Exception as error:
            raise self._dead(error) from error
        return [
            {
                "name": tool.name,
                "description": tool.description or "",
                # MCP lets a schema leave out its properties, and OpenAI refuses such a one.
                "parameters": tool.input_schema
                | {"properties": tool.input_schema.get("properties") or {}},
            }
            for tool in listed
        ]

    async def call(self, name: str, arguments: JsonObject, timeout: float) -> ToolResult:
        client = await self.client()
        try:
            with anyio.fail_after(timeout):
                result = await client.call_tool(name, arguments)
        except TimeoutError:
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
        return ToolResult(result_text(result), bool(result.is_error))

    async def close(self) -> None:
        self._scope.cancel()
        await asyncio.wait([self._ended])
        self._ended.exception()  # It has been told where it mattered, and asyncio would log it.
        self._stderr.unlink(missing_ok=True)


async def _all_pages(client: mcp.Client) -> list[Tool]:
    page = await client.list_tools()
    listed = list(page.tools)
    # An empty cursor is a cursor too.
    while (cursor := page.next_cursor) is not None:
        page = await client.list_tools(cursor=cursor)
        new = [tool for tool in page.tools if tool not in listed]
        # A server that means it as the end starts again, and would do so for ever.
        if cursor == "" and not new and (page.tools or page.next_cursor == ""):
            break
        listed += new
    return listed


def _key_of(server: McpServer) -> str | None:
    return os.environ[server.api_key_env].strip() if server.api_key_env else None


class McpTools(Toolbox):
    """One server's tools. No connection serves two samples, since a server may keep state."""

    def __init__(
        self, server: McpServer, timeout: float, slots: asyncio.Semaphore, resources: ExitStack
    ) -> None:
        """All servers share `slots`. With some for each, two samples could wait for each other."""
        for name in filter(None, [*server.env, server.api_key_env]):
            if name not in os.environ:
                # A value put here by mistake must not be shown.
                shown = name if re.fullmatch(r"[A-Z_][A-Z\d_]*", name) else "that it names"
                raise InputError(f"solver.args.mcp needs the variable {shown}, which is not set.")
        redaction.register_key(_key_of(server) or "")
        self._server, self._timeout, self._slots = server, timeout, slots
        self._open: set[_Connection] = set()
        #: The one that listed the tools has no state yet, so the first sample gets it.
        self._spare: _Connection | None = None
        self._is_closed = False
        resources.callback(lambda: wait(self._close()))
        try:
            self.tools = wait(self._list())
        except SampleError as error:
            raise InputError(str(error)) from error

    def _connect(self) -> _Connection:
        if self._is_closed:
            raise Halt("Stopped.")
        self._open.add(connection := _Connection(self._server, self._timeout))
        return connection

    async def _list(self) -> list[JsonObject]:
        self._spare = self._connect()
        return await self._spare.list_tools()

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Environment]:
        run, trial = at_work()
        await held(self._slots, lambda: run.rounds.holding(self._slots, trial))
        connection, self._spare = self._spare or self._connect(), None
        try:
            await connection.client()  # Its start is no part of the first call's time.
            yield connection
        finally:
            await connection.close()
            self._open.discard(connection)

    async def _close(self) -> None:
        self._is_closed = True
        await asyncio.gather(*(connection.close() for connection in self._open))
