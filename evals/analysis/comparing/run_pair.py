"""Two runs of one eval, compared on each metric and in each group."""

import itertools
import math
from array import array
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from evals import wording
from evals.analysis.comparing import versus
from evals.analysis.comparing.comparison import BETTER, EQUIVALENT, UNDECIDED, WORSE, Comparison
from evals.analysis.comparing.corrected import Corrected
from evals.analysis.comparing.criteria import Criteria
from evals.analysis.comparing.flips import BROKEN, Draws
from evals.analysis.comparing.methods import Bootstrap, Method, Sequential
from evals.analysis.comparing.metrics import Metric, measure, usage_values
from evals.analysis.comparing.pairing import Pairing, groups_by, own_field, pair_samples
from evals.analysis.formats.how_to_pair import how_to_pair
from evals.analysis.results import Results
from evals.analysis.stats.paired import paired_ratio
from evals.analysis.summary import best_score, shortfall
from evals.core import InputError, Interval, JsonObject
from evals.core.differences import HOW_IT_RAN, differences
from evals.core.provenance import CodeVersion, Side
from evals.core.settings import validated
from evals.store.tally import JUDGED_BY, PASSED, WEIGHTED, is_a_number, is_of_a_check


class RunPair:
    """B against A."""

    def __init__(self, a: Results, b: Results, criteria: Criteria) -> None:
        self.a, self.b, self._criteria = a, b, criteria
        method = _method(pairing := pair_samples(a, b), criteria)
        metrics: Iterable[Metric] = (measure(pairing, name, criteria) for name in criteria.metrics)
        if a is b and a.is_versus:
            method, metrics = versus.two_sides(method, metrics)
        self.method, self.pairing = method, method.pairing
        own = range(len(self.pairing.b), len(self.pairing.padded.b))
        #: One for each metric, over all the pairs.
        self.overall = [
            Comparison(
                Bootstrap.after(method, metric) if metric.draws else method,
                metric,
                method.places(),
                own,
                criteria.max_unpaired,
            )
            for metric in {metric.name: metric for metric in metrics}.values()
        ]
        for total in self.overall:
            if not total.paired:
                counts = wording.left_out(total.left_out)
                what = f"sample with a {total.metric.name}" if total.metric.is_usage else None
                raise InputError(
                    f"{a.run_id} and {b.run_id} have no {what or 'scored sample'} in common "
                    f"({counts or 'none has it'}). {how_to_pair(pairing) or ''}".strip()
                )

    @property
    def sides(self) -> tuple[Side, Side]:
        """The runs that gave the replies."""
        a, b = (Side(run_id=run.run_id, name=run.name) for run in (self.a, self.b))
        return self.pairing.sides or (a, b)

    @property
    def runs(self) -> list[Results]:
        """A's and B's, or the one that holds both."""
        return [self.b] if self.a is self.b else [self.a, self.b]

    @property
    def was_made_together(self) -> bool:
        """True if one command made both, as the jobs of a sweep or the two sides of a gate."""
        ref = self.a.provenance.get("ref") or {}
        is_one_sweep = bool(self.a.job) and self.a.sweep == self.b.sweep
        return is_one_sweep or ref.get("for_run") == self.b.run_id

    @cached_property
    def draws(self) -> Draws:
        """Whoever saves more of them deletes this."""
        return Draws(self.pairing)

    @property
    def confirmed_breaks(self) -> set[int]:
        """The places of the rows that fresh draws show to be broken, on any metric or check."""
        return {n for c in self.compared for n, flip in c.flips.items() if flip.kind == BROKEN}

    @cached_property
    def group_field(self) -> str | None:
        return self._criteria.by or own_field(self.pairing)

    @cached_property
    def parts(self) -> list[Comparison]:
        """Each check, and each group on each metric. A new group has a worst case but no pairs."""
        if not self.method.trusts_judge:
            return []
        checks = list(self._of_checks())
        # A number can collapse in a group while every row still passes.
        totals = [c for c in self.overall if not c.metric.draws]
        totals += [c for c in checks if is_a_number(c.metric.name)]
        return [*checks, *self._of_groups(totals)]

    def _of_checks(self) -> Iterator[Comparison]:
        compared = {total.metric.name: total for total in self.overall}
        scored = self.a.tally.score_counts.keys() | self.b.tally.score_counts.keys()
        outcomes = self.a.tally.outcomes, self.b.tally.outcomes
        names = sorted(
            name
            for name in filter(is_of_a_check, scored)
            if any(each.weighs(name) for each in itertools.chain(*outcomes))
        )
        rows = compared.get(PASSED) or compared.get(self.b.report["primary_metric"] or "")
        if not (rows and names):
            return
        for name in (name for name in [*names, *scored & {WEIGHTED}] if name not in compared):
            metric = measure(self.pairing, name, self._criteria, is_part=True)
            if (metric.a, metric.b) != (rows.metric.a, rows.metric.b):
                yield replace(rows, metric=metric, is_part=True)

    def _of_groups(self, totals: Sequence[Comparison]) -> Iterator[Comparison]:
        found = groups_by(self.group_field, self.pairing.padded) if self.group_field else {}
        pairs = len(self.pairing.a)
        unfair = set(range(pairs)).difference(self.method.places()) if found else set()
        for total, (name, places) in itertools.product(totals, found.items()):
            paired = [place for place in places if place < pairs and place not in unfair]
            own = [place for place in places if place >= pairs]
            yield replace(total, places=paired, own_places=own, group=name, is_part=True)

    @property
    def groups(self) -> list[Comparison]:
        return [c for c in self.parts if c.group is not None and c.paired]

    @property
    def checks(self) -> list[Comparison]:
        return [c for c in self.parts if c.group is None and c.paired]

    @property
    def numbers(self) -> list[Comparison]:
        """Those of the checks that give one, and the weighted score."""
        return [c for c in (*self.overall, *self.checks) if is_a_number(c.metric.name)]

    @property
    def worse_groups(self) -> list[Comparison]:
        return [group for group in self.groups if group.fell]

    @property
    def compared(self) -> list[Comparison]:
        return [*self.overall, *self.checks, *self.groups]

    @cached_property
    def groups_cut_short(self) -> list[str]:
        """Those of which an early stop left too few rows to show a collapse."""
        field, a = self.group_field, self.a
        if not (field and self.b.not_asked and self.method.trusts_judge) or a is self.b:
            return []
        if a.not_asked and field == own_field(self.pairing):
            return []  # The race saw to these, and neither log has all their rows.
        asked = {c.group: c for c in reversed(self.groups)}
        return [
            name
            for name, places in groups_by(field, pair_samples(a, a)).items()
            if name not in asked
            or not asked[name].could_show_a_collapse(math.inf if a.not_asked else len(places), 1)
        ]

    @property
    def has_fallen(self) -> bool:
        return any(c.fell for c in self.compared)

    @property
    def verdict(self) -> str:
        """A part can only speak against B, and so can a loss on these rows."""
        if any(c.verdict == WORSE for c in self.compared):
            return WORSE
        if self.has_fallen:
            return UNDECIDED
        return joint_verdict([total.verdict for total in self.overall])

    @property
    def with_flips(self) -> Comparison:
        """The comparison whose fixed and broken samples are shown."""
        scores = [total for total in self.overall if total.metric.grades_rows] or self.overall
        worse = {c.metric.name for c in self.compared if c.fell} or {
            c.metric.name for c in self.compared if c.flips and c.broken
        }
        return next((c for c in (*scores, *self.checks) if c.metric.name in worse), scores[0])

    @cached_property
    def must_pass_failures(self) -> list[JsonObject]:
        """Those of B's report, and the rows that A marked and B has unmarked or lacks."""
        failed: list[JsonObject] = list(self.b.report.get("must_pass", {}).get("failed", []))
        ours, theirs = dict(self.a.tally.must_pass), dict(self.b.tally.must_pass)
        for x, y in zip(self.pairing.a, self.pairing.b, strict=True) if ours else ():
            if (row := ours.pop(x.key, None)) and not theirs.pop(y.key, None):
                why = shortfall(y.repeats, *best_score(self.b.report, self.b.tally))
                failed += [row | {"sample_id": y.key.sample_id, "why": why}] if why else []
        # A row that was edited, or asked out of turn, is in no pair, and B's report speaks for it.
        marked = Counter(row.get("id") or row["input"] for row in theirs.values())
        for row in ours.values():
            marked[name := row.get("id") or row["input"]] -= 1
            if marked[name] < 0:
                failed.append(row | {"why": "was not run"})
        return failed

    @property
    def has_two_judges(self) -> bool:
        """A milder judge would pass for a better system. A model that has none judges itself."""
        runs = self.pairing.runs
        embedders = {(run.config.get("embedder") or {}).get("name") for run in runs}
        if len(embedders) > 1 and all("embedder" in run.tally.spend for run in runs):
            return True
        if not all("judge" in run.tally.spend and not run.eval_arg("metaeval") for run in runs):
            return False
        a, b = map(_judges, runs)
        return self.method.trusts_judge and a != b

    @property
    def has_two_users(self) -> bool:
        """So would a more obliging simulated user."""
        runs = self.pairing.runs
        names = {(run.config.get("user_model") or {}).get("name") for run in runs}
        return len(names) > 1 and any("user" in run.tally.spend for run in runs)

    def changes(self) -> dict[str, tuple[object, object]]:
        """What differs in config, data and served model, as (A's, B's)."""
        changed = {}
        if self.a.tool == self.b.tool:
            changed = changed_settings(self.a, self.b)
        for section in "judge", "embedder", "user_model", "environment", "solver", "modelgraded":
            if None in changed.get(own := f"{section}.name", ()):
                changed = {
                    k: v for k, v in changed.items() if k == own or not k.startswith(section)
                }
        return changed | differences(_circumstances(self.a), _circumstances(self.b))


def _method(pairing: Pairing, criteria: Criteria) -> Method:
    if criteria.labels:
        return Corrected.by(criteria.labels, pairing)
    return Sequential(pairing) if any(run.race for run in pairing.runs) else Method(pairing)


def _judges(run: Results) -> set[object]:
    own = {each.facts[JUDGED_BY] for each in run.tally.outcomes if JUDGED_BY in each.facts}
    return own or {(run.config.get("judge") or run.config.get("model") or {}).get("name")}


def joint_verdict(verdicts: Collection[str]) -> str:
    """No gain makes up for a loss."""
    if decided := next((verdict for verdict in (WORSE, BETTER) if verdict in verdicts), None):
        return decided
    return EQUIVALENT if set(verdicts) == {EQUIVALENT} else UNDECIDED


def changed_settings(a: Results, b: Results) -> dict[str, tuple[object, object]]:
    found = differences(a.config, b.config)
    return {key: both for key, both in found.items() if not HOW_IT_RAN.fullmatch(key)}


def _circumstances(run: Results) -> dict[str, str | None]:
    facts = {"data": ", ".join(digest[:8] for digest in run.data_hashes[:6]) or None}
    if code := run.provenance.get("application"):
        facts["commit"] = str(validated(CodeVersion, code, "provenance.application"))
    facts |= {f"function.{name}": v for name, v in (run.provenance.get("function") or {}).items()}
    for role, spend in run.tally.spend.items():
        facts[f"served {role}"] = ", ".join(sorted(spend.served))
        facts[f"fallback API of {role}"] = ", ".join(map(str, spend.fallback_apis.values())) or None
    return facts


class Ratio(NamedTuple):
    """What B used, over what A used."""

    ratio: float
    interval: Interval | None
    paired: int


def usage_ratio(run_pairs: Sequence[RunPair], name: str) -> Ratio | None:
    """Over the pairs for which both are known. None if there are none, or A used nothing."""
    a, b = array("d"), array("d")
    clusters: list[Hashable] = []
    for number, pairing in enumerate(pair.pairing for pair in run_pairs):
        before, after = usage_values(pairing.a, name), usage_values(pairing.b, name)
        places = [n for n in range(len(before)) if not math.isnan(before[n] + after[n])]
        a.extend(before[place] for place in places)
        b.extend(after[place] for place in places)
        own = pairing.clusters(places)
        clusters += [(number, each) for each in own] if own else [None] * len(places)
    units = [each or n for n, each in enumerate(clusters)] if any(clusters) else None
    found = paired_ratio(a, b, units)
    return found and Ratio(*found, len(a))
