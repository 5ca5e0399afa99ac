import itertools
from typing import Any

from evals.checks.base import Check, pass_or_fail
from evals.core import Reply, Scale, Score, import_extra
from evals.data.samples import Row
from evals.store.log import EventLog

_PASS_MARK = 30


class Bleu(Check):
    """The reply's sentence BLEU against the ideals is over 30."""

    _bleu: Any = None

    def model_post_init(self, context: object) -> None:
        self._bleu = import_extra("sacrebleu", "translate", "Translate").BLEU(effective_order=True)

    @property
    def scales(self) -> dict[str, Scale]:
        return {"sacrebleu_sentence_score": Scale(0, 100)}

    def __call__(self, sample: Row, reply: Reply) -> Score:
        bleu = self._bleu.sentence_score(reply.text, self.ideals(sample)).score
        score = pass_or_fail(bleu > _PASS_MARK, f"Its BLEU is {bleu:.1f}.")
        score.metrics["sacrebleu_sentence_score"] = bleu
        return score

    def summary(self, log: EventLog) -> dict[str, float | None]:
        matches = [line["data"] for line in log.lines_of("match")]
        answers = [match.get("extracted", match["sampled"]) or "" for match in matches]
        ideals = [e if isinstance(e := match["expected"], list) else [e] for match in matches]
        # sacreBLEU wants a list for each reference, with None where a sample has fewer.
        references = list(itertools.zip_longest(*ideals))
        return {"sacrebleu_score": self._bleu.corpus_score(answers, references).score}
