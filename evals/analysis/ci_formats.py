"""Comparisons as Markdown for a pull request, and as JUnit XML."""

import re
from collections.abc import Sequence
from xml.etree import ElementTree

from evals.analysis import wording
from evals.analysis.compare import Comparison
from evals.analysis.gate import INCOMPLETE, Gate
from evals.core import excerpt
from evals.util.terminal_text import printable

_FLIP_COLUMNS = {
    "id": "Id",
    "input": "Input",
    "expected": "Expected",
    "reply_a": "A",
    "reply_b": "B",
    "reason_a": "Failed in A",
    "reason_b": "Failed in B",
}


def _code(text: object) -> str:
    """In a code span, text makes no link, mention, image or HTML."""
    shown = printable(excerpt(text, 200)).replace("|", "\\|")
    fence = "`" * (max(map(len, re.findall("`+", shown)), default=0) + 1)
    return f"{fence} {shown} {fence}" if shown else ""


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    lines = [header, ["---"] * len(header), *([_code(cell) for cell in row] for row in rows)]
    return ["| " + " | ".join(line) + " |" for line in lines] + [""]


def markdown(comparisons: Sequence[Comparison], gate: Gate | None, limit: int) -> str:
    lines: list[str] = []
    for c in comparisons:
        lines += [f"### {wording.headline(c)}", ""]
        lines += [
            f"- {x}: {_code(run.name)}, run {_code(run.run_id)}"
            for x, run in (("A", c.a), ("B", c.b))
        ]
        lines += [
            f"- {line.replace(c.metric, _code(c.metric), 1)}" if n == 0 else f"- {line}"
            for n, line in enumerate(wording.findings(c))
        ]
        if gate:
            objection = gate.objection(c)
            lines.append(f"- **Gate failed:** {objection[1]}" if objection else "- Gate passed.")
        lines.append("")
        if changes := c.changes():
            rows = [
                (key, wording.changed_value(a, b), wording.changed_value(b, a))
                for key, (a, b) in changes.items()
            ]
            lines += _table(["Changed", "A", "B"], rows)
        fixed, broken = wording.fixed_and_broken(c, limit)
        for title, shown, total in (
            ("Broken", broken, len(c.broken)),
            ("Fixed", fixed, len(c.fixed)),
        ):
            if shown:
                keys = [key for key in _FLIP_COLUMNS if any(key in row for row in shown)]
                cells = [[row.get(key, "") for key in keys] for row in shown]
                lines += [f"<details><summary>{title}: {len(shown)} of {total}</summary>", ""]
                lines += [*_table([_FLIP_COLUMNS[key] for key in keys], cells), "</details>", ""]
    return "\n".join(lines)


def junit(comparisons: Sequence[Comparison], gate: Gate | None) -> str:
    """A test case for each comparison: a flipped sample alone is no failure."""
    suite = ElementTree.Element("testsuite", name="evals", tests=str(len(comparisons)))
    for c in comparisons:
        name = printable(f"{c.b.name} against {c.a.name}")
        case = ElementTree.SubElement(
            suite, "testcase", classname=printable(c.b.report["eval"]), name=name
        )
        details = [wording.headline(c), *wording.findings(c)]
        details += [
            f"broken {wording.row_name(row)}: {row['reply_a']!r} -> {row['reply_b']!r}"
            + "".join(f"\n  {line}" for line in row.get("reason_b", "").splitlines())
            for row in wording.flips(c, c.broken[:50])
        ]
        text = printable("\n".join(details))
        if objection := (gate or Gate()).objection(c):
            tag = "error" if objection[0] == INCOMPLETE else "failure"
            ElementTree.SubElement(case, tag, message=printable(objection[1])).text = text
        ElementTree.SubElement(case, "system-out").text = text
    for attribute, tag in ("failures", "failure"), ("errors", "error"):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document.decode() + "\n"
