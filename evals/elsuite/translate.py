from __future__ import annotations

import itertools
from typing import Any, ClassVar

from evals.core.errors import import_extra
from evals.elsuite.template import Grade, Sample, Template
from evals.record import RecorderBase

_PASS_MARK = 30


class Translate(Template):
    """The reply's sentence BLEU against the ideals is over 30."""

    request_defaults: ClassVar[dict[str, Any]] = {"max_tokens": 500}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._bleu = import_extra("sacrebleu", "translate", "Translate").BLEU(effective_order=True)
        self.score_ranges = {"sacrebleu_sentence_score": (0, 100)}

    def grade(self, sample: Sample, answer: str) -> Grade:
        score = self._bleu.sentence_score(answer, self.ideals(sample)).score
        return Grade(score > _PASS_MARK, metrics={"sacrebleu_sentence_score": score})

    def aggregate(self, recorder: RecorderBase) -> dict[str, Any]:
        matches = [event.data for event in recorder.get_events("match")]
        if not matches:
            return {}
        answers = [match.get("extracted", match["sampled"]) or "" for match in matches]
        ideals = [e if isinstance(e := match["expected"], list) else [e] for match in matches]
        # sacreBLEU wants a list for each reference, with None where a sample has fewer.
        references = list(itertools.zip_longest(*ideals))
        corpus = self._bleu.corpus_score(answers, references).score
        return {**super().aggregate(recorder), "sacrebleu_score": corpus}
