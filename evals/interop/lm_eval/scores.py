"""Telling which of lm-eval's metrics are means of what it logged for each sample."""

from evals.interop.converted import LoggedSample, Scoring, agrees, mean_of
from evals.interop.lm_eval.results import TaskResults
from evals.interop.log import LM_EVAL
from evals.wording import number

_KNOWN_MEANS = ("acc", "acc_norm", "acc_bytes", "acc_mutual_info", "exact_match")


def scoring(
    samples: list[LoggedSample], results: TaskResults, figures: dict[str, float]
) -> Scoring:
    """A sample's number may be only a part of a metric, as its log-likelihood is of perplexity."""
    found, others = Scoring(lower_is_better=results.lower_is_better), []
    for name in dict.fromkeys(name for sample in samples for name in sample.values):
        values = {sample.values[name] for sample in samples if name in sample.values}
        mean = mean_of(name, samples)
        is_confirmed = name in figures and agrees(mean, figures[name])
        is_refuted = name in figures and not is_confirmed and None not in values
        is_evident = mean is not None and (name in _KNOWN_MEANS or values <= {0, 1, None})
        if is_refuted or results.is_declared_as_no_mean(name) or not (is_confirmed or is_evident):
            others.append(name)
            continue
        found.keep(name, samples)
        if name in figures and not is_confirmed:
            found.notes.append(f"lm-eval has {number(figures[name])} for {name}.")
    found.figures = {name: value for name, value in figures.items() if name not in found.means}
    found.primary = next(iter([*found.means, *found.figures]), None)
    found.note_figures(LM_EVAL)
    if unknown := [name for name in others if name not in figures]:
        found.notes.append(
            f"These are not known to be means, so they are left out: {', '.join(unknown)}."
        )
    return found
