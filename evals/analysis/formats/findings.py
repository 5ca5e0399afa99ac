"""The words for each failure of a gate, and for each caution."""

import math

from evals import wording
from evals.analysis.comparing import findings
from evals.analysis.comparing.comparison import WORSE_HERE
from evals.analysis.comparing.comparison_set import ComparisonSet
from evals.analysis.comparing.gate import GateResult
from evals.analysis.formats.sentences import AT_WORST, levels, place, value
from evals.wording import Quote, counted


def failure(comparisons: ComparisonSet, found: findings.GateFailure, quote: Quote = str) -> str:
    where = found.location and place(comparisons, found.location, quote)
    return f"{where}: {reason(found.reason, quote)}" if where else reason(found.reason, quote)


def failures(comparisons: ComparisonSet, gate: GateResult, quote: Quote = str) -> list[str]:
    return [failure(comparisons, each, quote) for each in gate.failures]


def caveat(comparisons: ComparisonSet, gate: GateResult, quote: Quote = str) -> str | None:
    return caution(comparisons, gate.possible_loss, quote) if gate.possible_loss else None


def passed(comparisons: ComparisonSet, gate: GateResult, quote: Quote = str) -> str:
    return f"Gate passed. {caveat(comparisons, gate, quote) or ''}".rstrip()


def reason(found: findings.Reason, quote: Quote = str) -> str:
    match found:
        case findings.Unfinished(names, can_resume):
            cure = " Finish it with resume=." if can_resume else ""
            return f"{', '.join(map(quote, names))} is incomplete.{cure}"
        case findings.Unconfirmed():
            return "some flipped rows have yet to be asked again. Go on with `compare --confirm`."
        case findings.TooManyBroken(broken, limit):
            are = f"{counted(broken, 'row')} {'is' if broken == 1 else 'are'}"
            return (
                f"{are} broken, or failed by B and not scored in A; --max-broken allows {limit:,}."
            )
        case findings.FailedWithoutA(rows):
            return (
                f"B fails {counted(rows, 'row')} for which A has no reply, and may have broken "
                f"{'it' if rows == 1 else 'them'}. To accept that, add --max-broken {rows}."
            )
        case findings.NotCompared(candidate):
            run_id, why = quote(candidate.run.run_id), quote(candidate.why_alone)
            return f"{run_id} has no run to be compared with. {why}"
        case findings.MustPassFailed(rows):
            return wording.must_pass_failures(rows, quote)
        case findings.BadOutcome(outcome, at_worst):
            subject = "B" if at_worst or outcome == WORSE_HERE else "the verdict"
            return _with_lead(f"{subject} is {outcome}.", at_worst)
        case findings.LossPastMargin(metric, loss, at_worst):
            seen, allowed = value(metric, loss), value(metric, metric.margin)
            return _with_lead(f"B loses {seen}, and the margin is {allowed}.", at_worst)
        case findings.LossNotRuledOut():
            return _with_lead(_not_ruled_out(found), found.at_worst)
        case findings.TooManyUnpaired(share, most):
            return (
                f"{share:.0%} of the samples could not be paired, and --max-unpaired allows only "
                f"{most:.0%}."
            )
        case findings.TooFewScores(metric, share):
            lacked = f"{quote(metric.name)} for {share:.0%} of the samples"
            return f"too little evidence: B has no {lacked}."
        case findings.AllFail():
            return "every sample has the worst score in both runs, so no loss could show."
        case findings.ErraticJudge():
            return "the judge contradicts itself too often to show that B is as good."
        case findings.DifferentJudges():
            return (
                "A and B had different judges or embedders. Give both the same, with rescore= and "
                "judge= or embedder=."
            )
        case findings.DifferentUsers():
            return (
                "A and B had different simulated users. Give both one, with rerun= and user_model=."
            )
        case findings.JudgeNotOverruled(c, labels, needed):
            lead = "the judge finds B worse"
            if c.is_part:
                lead += f" on {quote(c.group or c.metric.name)}"
            if labels < needed:
                return f"{lead}. To overrule it takes {needed} labels, and there are {labels}."
            return f"{lead}, and the labels do not show that it is wrong."
        case findings.GroupCutShort(field, group):
            return (
                f"B stopped before {quote(f'{field}={group}')} had enough rows to show a loss. "
                "Resume it with until=null."
            )


def _with_lead(text: str, at_worst: bool) -> str:
    return f"{AT_WORST}, {text}" if at_worst else text


def _not_ruled_out(found: findings.LossNotRuledOut) -> str:
    metric = found.metric
    largest, allowed = value(metric, found.largest), value(metric, metric.margin)
    possible = f"B may lose up to {largest}, and the margin is {allowed}."
    if found.samples_needed is None:
        return possible
    about = "About"
    if found.loss >= metric.margin:
        about = f"B has lost {value(metric, found.loss)} so far; if that is chance, about"
    return (
        f"too few samples: {possible} {about} {found.samples_needed:,} samples are needed, and "
        f"there are {found.paired:,}."
    )


def caution(comparisons: ComparisonSet, found: findings.Caution, quote: Quote = str) -> str:
    match found:
        case findings.PossibleLoss(location, metric, loss):
            where = place(comparisons, location, quote)
            doubt = "The samples leave room for doubt, so"
            if comparisons.is_confirmed:
                doubt = "On other questions like these,"
            return (
                f"{doubt} it could have missed a loss of up to "
                f"{value(metric, loss)} in {quote(metric.name)}"
                + (f" ({where})." if where else ".")
            )
        case findings.MoreBrokenThanFixed(broken, fixed):
            return (
                f"{counted(broken, 'row')} broke and {fixed:,} {'was' if fixed == 1 else 'were'} "
                "fixed, which could be chance. To find out, ask them again with --confirm."
            )
        case findings.RegressedGroup():
            return " ".join(regressed_group(found))
        case findings.IntervalExcludesZero():
            return (
                "An interval can exclude zero while its verdict is undecided. The verdict is "
                "stricter with few samples, and allows for the number of tests."
            )
        case findings.DifferentReleases(a, b):
            return (
                f"Releases {quote(a)} and {quote(b)} graded A and B, and may read replies "
                "differently. Compare with a rescore= of the older run."
            )
        case findings.DifferentSurroundings(section):
            return (
                f"A and B differ in their {quote(section)}, so a change in the score may not be "
                "the agent's."
            )
        case findings.OneOfSeveralFilters(name):
            return f"Both are scored under lm-eval's filter {quote(name)}."
        case findings.DoubtfulLead():
            return " ".join(doubtful_lead(found, quote))


def doubtful_lead(found: findings.DoubtfulLead, quote: Quote = str) -> tuple[str, str]:
    """The two halves of a sentence, of which the page stresses the first."""
    best, cheaper, ratio = quote(found.best), quote(found.cheaper), found.cost_ratio
    price = f"{best} costs {ratio:,.{int(ratio < 10)}f} times as much"
    if math.isinf(ratio):
        price = f"{cheaper} costs nothing"
    return (
        f"{cheaper} may be as good as {best}:",
        f"any difference between the two could be chance ({wording.p_value(found.p_value)} in a "
        f"corrected paired test), and {price}.",
    )


def regressed_group(found: findings.RegressedGroup) -> tuple[str, str]:
    """The two halves of a sentence, of which the page stresses the first."""
    field, c = found
    change = f"A wins {len(c.broken):,} and B wins {len(c.fixed):,}"
    if means := levels(c):
        change = f"{c.metric.name} went from {means[0]} to {means[1]}"
    verb, doubt = ("got", "") if c.fell else ("may be", ", which could still be chance")
    figures = f"{change} on its {counted(c.paired, 'sample')}{doubt}."
    return f"{field}={c.group} {verb} worse:", figures
