"""An MCP tool's result as text, which is all that a tool's message in the chat API holds."""

from typing import Any

from mcp.types import CallToolResult

from evals.util import jsonio


def result_text(result: CallToolResult) -> str:
    """A server should repeat its structured content as text, but it need not."""
    texts, structured = [_as_text(part) for part in result.content], result.structured_content
    if structured is None or _is_repeated(structured, texts):
        return "\n".join(texts)
    return "\n".join([*filter(None, texts), jsonio.dumps(structured)])


def _as_text(part: Any) -> str:
    inner = getattr(part, "resource", part)
    marker = f"{part.type}: {inner.uri}" if hasattr(inner, "uri") else part.type
    return getattr(inner, "text", f"[{marker}]")


def _is_repeated(value: object, texts: list[str]) -> bool:
    if any(_says(text, value) for text in texts):
        return True
    # Python's SDK wraps whatever is not an object, and gives each item of a list its own text.
    if isinstance(value, dict) and value.keys() == {"result"}:
        return _is_repeated(value["result"], texts)
    return (
        isinstance(value, list) and len(value) == len(texts) > 0 and all(map(_says, texts, value))
    )


def _says(text: str, value: object) -> bool:
    try:
        return text == value or bool(jsonio.loads(text) == value)
    except ValueError:
        return False
