"""Whether a comparison should fail a build."""

from dataclasses import dataclass

from evals.analysis.compare import Comparison

INCOMPLETE, FAILED = 1, 3


@dataclass
class Gate:
    """Fails a build if B is worse; if `strict`, also if that cannot be ruled out."""

    strict: bool = False

    def objection(self, comparison: Comparison) -> tuple[int, str] | None:
        """The exit code and the reason, or None if the comparison passes."""
        for run in comparison.a, comparison.b:
            if run.report["status"] != "complete":
                return INCOMPLETE, f"{run.run_id} is incomplete. Finish it with resume=."
        if (
            self.strict
            and comparison.verdict != "worse"
            and (share := comparison.too_many_unpaired)
        ):
            limit = comparison.max_unpaired
            return FAILED, f"{share:.0%} of the samples are unpaired; {limit:.0%} may be."
        failing = ("worse", "undecided") if self.strict else ("worse",)
        if comparison.verdict in failing:
            return FAILED, f"the verdict is {comparison.verdict}."
        if comparison.worst_case_verdict in failing:
            worst = f"with its {comparison.failures} as the worst score"
            return FAILED, f"{worst}, B is {comparison.worst_case_verdict}."
        return None
