"""A comparison set as JUnit XML: first its verdicts, then a case for each row of each run."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from evals import wording
from evals.analysis.comparing.comparison_set import ComparisonSet
from evals.analysis.comparing.findings import Unfinished
from evals.analysis.comparing.gate import GateResult
from evals.analysis.comparing.pairing import samples_of
from evals.analysis.comparing.replies import flips
from evals.analysis.comparing.run_pair import RunPair
from evals.analysis.formats import episodes, findings, overview
from evals.core import JsonObject, excerpt
from evals.util.quoting import printable

_MOST_BROKEN_IN_A_VERDICT = 50


def junit(comparisons: ComparisonSet, gate: GateResult) -> str:
    root, verdicts, of_rows = Element("testsuites"), [], []
    for pair in comparisons.run_pairs:
        c = pair.with_flips
        broken = dict(zip(c.broken, flips(c, c.broken), strict=True))
        verdicts.append(_verdict(comparisons, pair, gate, list(broken.values())))
        name = f"{comparisons.task_of[pair.b]}: {comparisons.system_of[pair.b]}"
        of_rows.append(_suite(name, _rows(pair, broken, fails=bool(gate.failures_of(pair)))))
    # A pair's own case reports its incomplete run.
    all_told = not comparisons.not_run and all(each.run.is_complete for each in comparisons.alone)
    for failure in gate.failures_of(None):
        tag = "error" if isinstance(failure.reason, Unfinished) else "failure"
        if tag == "failure" or not all_told:
            reason = findings.failure(comparisons, failure)
            verdicts.append(_case("evals", excerpt(reason, 80), tag, reason))
    root.extend([_suite("evals", verdicts), *of_rows])
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document.decode() + "\n"


def _suite(name: str, cases: Iterable[Element]) -> Element:
    suite = Element("testsuite", name=printable(name))
    suite.extend(cases)
    suite.set("tests", str(len(suite)))
    for attribute, tag in ("failures", "failure"), ("errors", "error"), ("skipped", "skipped"):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    return suite


def _case(group: str, name: str, tag: str | None, message: str = "", text: str = "") -> Element:
    case = Element("testcase", classname=printable(group), name=printable(name))
    if tag:
        ElementTree.SubElement(case, tag, message=printable(message)).text = printable(text)
    return case


def _verdict(
    comparisons: ComparisonSet, pair: RunPair, gate: GateResult, broken: Sequence[JsonObject]
) -> Element:
    lines = (
        []
        if comparisons.run_pairs[1:]
        else [overview.headline(comparisons), *overview.first_lines(comparisons)]
    )
    lines += overview.details(comparisons, pair)
    lines += [
        f"broken {wording.row_name(r)}: {_replies(r)}" for r in broken[:_MOST_BROKEN_IN_A_VERDICT]
    ]
    lines += filter(None, [findings.caveat(comparisons, gate)])
    reasons = [findings.failure(comparisons, each) for each in gate.failures_of(pair)]
    text = "\n".join(lines)
    unfinished = [f"{r.run_id} is incomplete." for r in (pair.a, pair.b) if not r.is_complete]
    tag = "error" if unfinished else "failure" if reasons else None
    name = " against ".join(side.name for side in reversed(pair.sides))
    case = _case(pair.b.report["eval"], name, tag, " ".join(unfinished + reasons), text)
    ElementTree.SubElement(case, "system-out").text = printable(text)
    return case


def _replies(row: JsonObject) -> str:
    lines = *row.get("reason_b", "").splitlines(), *episodes.contrast_lines(row)
    reasons = "".join(f"\n  {line}" for line in lines)
    return f"{excerpt(row['reply_a'], 2000)!r} -> {excerpt(row['reply_b'], 2000)!r}{reasons}"


def _rows(pair: RunPair, broken: dict[int, JsonObject], fails: bool) -> Iterable[Element]:
    """A row is a failure only where the gate fails, since rows flip by chance."""
    metric, group = pair.with_flips.metric, pair.b.report["eval"]
    places = {sample.key: place for place, sample in enumerate(pair.pairing.b)}
    unmet = {row["sample_id"]: row for row in pair.must_pass_failures}
    worst, padded = pair.with_flips.worst_case, pair.pairing.padded
    changes = zip(worst.places, worst.before, worst.after, strict=True) if worst else ()
    lost = {padded.b[place].key for place, x, y in changes if metric.sign * (y - x) < 0}
    samples, flaky = samples_of(pair.b), set(pair.with_flips.flaky)
    uses = Counter(sample.first.row_id for sample in samples)
    for sample in samples:
        first, place = sample.first, places.get(sample.key)
        name = first.row_id or first.sample_id
        if first.row_id and uses[first.row_id] > 1:
            name += f" ({first.sample_id})"
        text = _replies(broken[place]) if place in broken else ""
        errors = [each.error for each in sample.repeats if each.error]
        marked = unmet.pop(first.sample_id, None)
        if errors:
            yield _case(group, name, "error", f"It ended in an error: {errors[0]}.")
        elif marked:
            yield _case(group, name, "failure", f"It must pass, and {marked['why']}.", text)
        elif text:
            said = "It broke." if fails else "It broke, and the gate lets that pass."
            yield _case(group, name, "failure" if fails else "skipped", said, text)
        elif place in flaky:
            yield _case(group, name, "skipped", "It is flaky.")
        elif fails and sample.key in lost:
            yield _case(group, name, "failure", "It counts as broken in the worst case.")
        elif place is None or math.isnan(metric.a[place] + metric.b[place]):
            yield _case(group, name, "skipped", "It is not compared: a run lacks it or its score.")
        elif metric.is_bounded and metric.b[place] == metric.worst:
            yield _case(group, name, "skipped", "It fails in both runs.")
        else:
            yield _case(group, name, None)
    for row in unmet.values():
        name = str(row.get("id") or row["sample_id"])
        yield _case(group, name, "failure", f"It must pass, and {row['why']}.")
