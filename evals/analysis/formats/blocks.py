"""A result as lines and tables, which a terminal, a string or a notebook can show."""

import html
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from evals.util.quoting import printable

_NARROWEST_PROSE = 18


class Table(NamedTuple):
    """The first `wrapping` columns hold the user's text, and fold to fit the terminal."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    wrapping: int = 1
    #: A column of words, which wraps before any name is folded.
    prose: int | None = None


Block = str | Table


def laid_out(table: Table, **console_options: Any) -> str:
    import rich.table
    from rich.console import Console
    from rich.text import Text

    grid = rich.table.Table(
        box=None, pad_edge=False, show_header=any(table.header), header_style="bold"
    )
    console = Console(**console_options)
    for index, title in enumerate(table.header):
        width = _room_for(index, table, console.width) if index == table.prose else None
        no_wrap = index >= table.wrapping and not width
        grid.add_column(Text(printable(title)), no_wrap=no_wrap, width=width, overflow="fold")
    for row in table.rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    with console.capture() as captured:
        console.print(grid)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def _room_for(column: int, table: Table, line_width: int) -> int:
    widths = [max(map(len, cells)) for cells in zip(table.header, *table.rows, strict=True)]
    excess = sum(widths) + 2 * (len(widths) - 1) - line_width
    return min(widths[column], max(widths[column] - excess, _NARROWEST_PROSE))


def as_text(blocks: Iterable[Block]) -> str:
    return "\n".join(
        printable(block)
        if isinstance(block, str)
        else laid_out(block, width=100, color_system=None, force_jupyter=False)
        for block in blocks
    )


def as_html(block: Block) -> str:
    def escaped(text: str) -> str:
        return html.escape(printable(text))

    if not isinstance(block, Table):
        return f'<pre style="margin:0;white-space:pre-wrap">\n{escaped(block)}</pre>'
    lines = [("th", block.header), *(("td", row) for row in block.rows)]
    rows = (
        "".join(
            f'<{tag} style="text-align:left;padding-right:1.5em">{escaped(cell)}</{tag}>'
            for cell in cells
        )
        for tag, cells in lines
    )
    return (
        '<table style="margin:0.5em 0">' + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"
    )
