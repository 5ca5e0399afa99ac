"""Standings as a table in Markdown, CSV or LaTeX."""

import csv
import io
import re
from collections.abc import Callable, Iterator

from evals import wording
from evals.analysis.comparing.standings import BEST, TIED, UNTESTED, Column, ScoreCell, Standings
from evals.analysis.export import inert
from evals.analysis.formats import markdown, sentences
from evals.util.quoting import printable
from evals.wording import Quote

_TEX_NAMES = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "<": "textless",
    ">": "textgreater",
    "|": "textbar",
    "`": "textasciigrave",
    '"': "textquotedbl",
}


def title(standings: Standings, column: Column, quote: Quote) -> str:
    if not (metric := column.metric):
        return column.name
    notes = [quote(metric.name)] if _metrics(standings)[1:] else []
    if not metric.higher_is_better:
        notes.append("lower is better")
    return wording.with_notes(quote(column.name), notes)


def _metrics(standings: Standings) -> list[str]:
    return list(dict.fromkeys(c.metric.name for c in standings.columns if c.metric))


def figures(column: Column, cell: ScoreCell) -> tuple[str, str]:
    """The score, and then any interval and the number of samples that are not in it."""
    score, *ends = (
        sentences.value(column.metric, each) if column.metric else wording.number(each)
        for each in (cell.score, *(cell.interval or ()))
    )
    notes = [f"[{', '.join(ends)}]"] if ends else []
    notes += [f"({cell.missing:,} unscored)"] if cell.missing else []
    notes += [f"({cell.over_limit:,} over a limit)"] if cell.over_limit else []
    return score, " ".join(notes)


def _lines(standings: Standings, quote: Quote, marked: dict[str, str]) -> Iterator[list[str]]:
    """The header, then the rows. `marked` has a pattern for the score of each mark."""

    def said(column: Column, cell: ScoreCell | None) -> str:
        if cell is None:
            return "-"
        score, interval = figures(column, cell)
        return f"{marked.get(cell.mark, '%s') % score} {interval}".rstrip()

    yield ["model", *(title(standings, column, quote) for column in standings.columns)]
    for system in standings.systems:
        yield [quote(system), *(said(c, c.cells.get(system)) for c in standings.columns)]


def legend(standings: Standings, quote: Quote, dagger: str) -> str:
    metrics = _metrics(standings)
    said = f"Each cell has {'a score' if metrics[1:] else quote(metrics[0])} and its 95% interval."
    if standings.systems[1:]:
        said += f" The best is in bold, and {dagger} marks those that are not significantly worse."
    cells = [cell for column in standings.columns for cell in column.cells.values()]
    if any(cell.mark == UNTESTED for cell in cells):
        said += " A question mark is on a score that could not be tested against the best."
    if any(cell.missing for cell in cells):
        said += " Unscored samples, such as errors, count as the worst score in the ranking."
    return said


def as_markdown(standings: Standings) -> str:
    marked = {BEST: "**%s**", TIED: "%s†", UNTESTED: "%s?"}
    header, *rows = _lines(standings, markdown.code, marked)
    return "\n".join([*markdown.table(header, rows), legend(standings, markdown.code, "†"), ""])


def _tex(text: str) -> str:
    def escaped(found: re.Match[str]) -> str:
        sign = found[0]
        if sign in _TEX_NAMES:
            return f"\\{_TEX_NAMES[sign]}{{}}"
        # In braces, these make no dash and are no option of the line break before them.
        return f"\\{sign}" if sign in "#$%&_{}" else f"{{{sign}}}"

    return re.sub(r'[\\~^<>|`"#$%&_{}[\]*]|-(?=-)', escaped, " ".join(printable(text).split()))


def as_latex(standings: Standings) -> str:
    marked = {BEST: r"\textbf{%s}", TIED: r"%s$^\dagger$", UNTESTED: "%s$^?$"}
    header, *rows = (" & ".join(line) + r" \\" for line in _lines(standings, _tex, marked))
    start = f"\\begin{{tabular}}{{l{'r' * len(standings.columns)}}}"
    lines = [start, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]
    return "\n".join([f"% {legend(standings, _tex, 'a dagger')}", *lines, ""])


def as_csv(standings: Standings) -> str:
    titles = [title(standings, column, str) for column in standings.columns]
    ends = "", " low", " high", " n", " mark", " unscored", " over limit"
    rows: list[list[object]] = [["model", *(each + end for each in titles for end in ends)]]
    for system in standings.systems:
        rows.append([system])
        for cell in (column.cells.get(system) for column in standings.columns):
            low, high = (cell and cell.interval) or ("", "")
            counts = cell and [cell.n, cell.mark, cell.missing, cell.over_limit]
            rows[-1] += [cell.score, low, high, *counts] if cell and counts else [""] * len(ends)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(inert, row) for row in rows)
    return text.getvalue()


FORMATS: dict[str, Callable[[Standings], str]] = {
    "md": as_markdown,
    "csv": as_csv,
    "latex": as_latex,
}
