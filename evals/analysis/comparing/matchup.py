"""Two runs of one eval, compared on each metric and in each group."""

import math
from array import array
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from evals.analysis.comparing import groups, preference
from evals.analysis.comparing.comparison import BETTER, EQUIVALENT, UNDECIDED, WORSE, Comparison
from evals.analysis.comparing.corrected import Corrected
from evals.analysis.comparing.criteria import Criteria
from evals.analysis.comparing.methods import Method, Sequential
from evals.analysis.comparing.metrics import measure, usage_values
from evals.analysis.comparing.pairing import Pairing, goes_by_question, pair
from evals.analysis.must_pass import NOT_RUN
from evals.analysis.results import Results
from evals.analysis.stats.paired import paired_ratio
from evals.core import InputError, Interval, JsonObject
from evals.core.differences import HOW_IT_RAN, differences
from evals.core.spec import CodeVersion, Side, validated


class Matchup:
    """B against A."""

    def __init__(self, a: Results, b: Results, criteria: Criteria) -> None:
        self.a, self.b, self.pairing = a, b, pair(a, b)
        self._by = criteria.by
        metrics = (measure(self.pairing, asked, criteria) for asked in criteria.metrics)
        if self.pairing.is_versus:
            metrics = (preference.as_shares(metric) for metric in metrics)
        self.method = method = _method(self.pairing, criteria)
        #: One for each metric, over all the pairs.
        self.wholes = [
            Comparison(method, metric, method.places(), criteria.max_unpaired)
            for metric in {metric.name: metric for metric in metrics}.values()
        ]
        for whole in self.wholes:
            if not whole.paired:
                counts = ", ".join(f"{n} {why}" for why, n in whole.left_out.items() if n)
                what = f"sample with a {whole.metric.name}" if whole.metric.is_usage else None
                raise InputError(
                    f"{a.run_id} and {b.run_id} have no {what or 'scored sample'} in common "
                    f"({counts or 'none has it'}).{_how_they_pair(self.pairing)}"
                )

    @property
    def sides(self) -> tuple[Side, Side]:
        """The runs that gave the replies."""
        a, b = (Side(run_id=run.run_id, name=run.name) for run in (self.a, self.b))
        if not self.pairing.is_versus:
            return a, b
        if sides := self.b.sides:
            return sides.a, sides.b
        return Side(run_id=a.run_id, name="reply_a"), Side(run_id=b.run_id, name="reply_b")

    @cached_property
    def group_field(self) -> str | None:
        return self._by or groups.own_field(self.pairing)

    @cached_property
    def groups(self) -> list[Comparison]:
        """One for each metric and group."""
        field = self.method.trusts_judge and self.group_field
        found = groups.groups_by(field, self.pairing) if field else {}
        if found and len(fair := self.method.places()) < len(self.pairing.a):
            found = {name: sorted(set(places).intersection(fair)) for name, places in found.items()}
        comparisons = (
            Comparison(self.method, whole.metric, places, whole.max_unpaired, name)
            for whole in self.wholes
            for name, places in found.items()
        )
        return [comparison for comparison in comparisons if comparison.paired]

    @property
    def worse_groups(self) -> list[Comparison]:
        return [group for group in self.groups if group.verdict == WORSE]

    @property
    def counted(self) -> list[Comparison]:
        """Those that the verdict and a gate go by."""
        return self.wholes + (self.groups if self._by else [])

    @property
    def verdict(self) -> str:
        return joint_verdict((c.verdict for c in self.counted), (c.verdict for c in self.wholes))

    @property
    def with_flips(self) -> Comparison:
        """The comparison whose fixed and broken samples are shown."""
        scores = [whole for whole in self.wholes if not whole.metric.is_usage] or self.wholes
        worse = {c.metric.name for c in self.counted if c.verdict == WORSE}
        return next((whole for whole in scores if whole.metric.name in worse), scores[0])

    @cached_property
    def must_pass_failures(self) -> list[JsonObject]:
        """Those of B's report, and A's marked rows that B should have come to and did not."""
        failed: list[JsonObject] = list(self.b.report.get("must_pass", {}).get("failed", []))
        marked = self.a.tally.must_pass
        if marked and (self.a.data_hashes == self.b.data_hashes or not self.b.is_complete):
            paired = {sample.key for sample in self.pairing.a}
            # A row that was asked after an early stop is in no pair.
            is_raced = self.a.race or self.b.race
            asked = {key.row for key in self.b.tally.must_pass if is_raced}
            missed = (
                row for key, row in marked.items() if key not in paired and key.row not in asked
            )
            failed += [row | {"why": NOT_RUN} for row in missed]
        return failed

    def changes(self) -> dict[str, tuple[object, object]]:
        """What differs in config, data and served model, as (A's, B's)."""
        changed = {}
        if self.a.tool == self.b.tool:
            changed = changed_settings(self.a, self.b)
        for section in "judge", "solver", "modelgraded":
            if f"{section}.name" in changed and None in changed[f"{section}.name"]:
                own = f"{section}.name"
                changed = {
                    k: v for k, v in changed.items() if k == own or not k.startswith(section)
                }
        return changed | differences(_circumstances(self.a), _circumstances(self.b))


def _how_they_pair(pairing: Pairing) -> str:
    if pairing.a or not goes_by_question(*pairing.runs):
        return ""
    return " Samples pair only where the question and the target are the same."


def _method(pairing: Pairing, criteria: Criteria) -> Method:
    if criteria.labels:
        return Corrected.by(criteria.labels, pairing)
    return Sequential(pairing) if any(run.race for run in pairing.runs) else Method(pairing)


def joint_verdict(counted: Iterable[str], wholes: Iterable[str]) -> str:
    """No gain makes up for a loss. Groups are too small to be asked for equivalence."""
    verdicts = set(counted)
    if decided := next((verdict for verdict in (WORSE, BETTER) if verdict in verdicts), None):
        return decided
    return EQUIVALENT if set(wholes) == {EQUIVALENT} else UNDECIDED


def changed_settings(a: Results, b: Results) -> dict[str, tuple[object, object]]:
    found = differences(a.config, b.config)
    return {key: both for key, both in found.items() if not HOW_IT_RAN.fullmatch(key)}


def _circumstances(run: Results) -> dict[str, str | None]:
    facts = {"data": ", ".join(digest[:8] for digest in run.data_hashes[:6]) or None}
    if code := (run.config.get("provenance") or {}).get("application"):
        facts["commit"] = str(validated(CodeVersion, code, "provenance.application"))
    for role, spend in run.tally.spend.items():
        facts[f"served {role}"] = ", ".join(sorted(spend.served))
    return facts


class Ratio(NamedTuple):
    """What B used, over what A used."""

    ratio: float
    interval: Interval | None
    paired: int


def usage_ratio(matchups: Sequence[Matchup], name: str) -> Ratio | None:
    """Over the pairs for which both are known. None if there are none, or A used nothing."""
    a, b = array("d"), array("d")
    clusters: list[Hashable] = []
    for number, pairing in enumerate(matchup.pairing for matchup in matchups):
        before, after = usage_values(pairing.a, name), usage_values(pairing.b, name)
        places = [n for n in range(len(before)) if not math.isnan(before[n] + after[n])]
        a.extend(before[place] for place in places)
        b.extend(after[place] for place in places)
        own = pairing.clusters(places)
        clusters += [(number, each) for each in own] if own else [None] * len(places)
    units = [each or n for n, each in enumerate(clusters)] if any(clusters) else None
    found = paired_ratio(a, b, units)
    return found and Ratio(*found, len(a))
