import itertools
import re
from collections.abc import Iterable
from typing import Any, Literal

from evals.checks.base import Check, pass_or_fail
from evals.core import InputError, Scale, Score, Trajectory, Warn, import_extra
from evals.core.settings import setting
from evals.data.samples import Row
from evals.store.log import EventLog

_PASS_MARK = 30

_HAN, _KANA = "\u3400-\u9fff", "\u3040-\u30ff"
_SCRIPTS = {
    "Chinese or Japanese": re.compile(f"[{_HAN}{_KANA}]"),
    "Korean": re.compile("[\uac00-\ud7af]"),
    "Thai, Lao, Burmese or Khmer": re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]"),
    "other": re.compile("[^\\W\\d_\u0e00-\u17ff\u3000-\ud7af]{1,3}"),
}
_TOKENIZERS = {"Chinese": "zh", "Japanese": "char", "Thai, Lao, Burmese or Khmer": "char"}
#: Those that sacreBLEU would take, if a dictionary of theirs did not have to be installed.
_USUAL = {"Japanese": "ja", "Korean": "ko"}


class Bleu(Check):
    """The reply's sentence BLEU against the ideals is over 30."""

    # The others download a model.
    tokenizer: Literal["13a", "intl", "zh", "char", "ja-mecab", "ko-mecab", "none"] | None = (
        setting(
            None,
            "The sacreBLEU tokenizer. By default, it is chosen from the writing system of the "
            "ideal answers.",
        )
    )

    _scorers: dict[str, Any] = {}

    def model_post_init(self, context: object) -> None:
        sacrebleu = import_extra("sacrebleu", "translate", "Translate")
        for name in [self.tokenizer] if self.tokenizer else ["13a", *_TOKENIZERS.values()]:
            try:
                self._scorers[name] = sacrebleu.BLEU(effective_order=True, tokenize=name)
            except RuntimeError as error:
                raise InputError(f"{name} needs: pip install 'sacrebleu[{name[:2]}]'") from error

    @property
    def scales(self) -> dict[str, Scale]:
        return {"sacrebleu_sentence_score": Scale(0, 100)}

    def __call__(self, sample: Row, trajectory: Trajectory) -> Score:
        ideals = self.ideals(sample)
        bleu = self._scorer(ideals).sentence_score(trajectory.text, ideals).score
        score = pass_or_fail(bleu > _PASS_MARK, f"Its BLEU is {bleu:.1f}.")
        score.metrics["sacrebleu_sentence_score"] = bleu
        return score

    def validate_sample(self, sample: Row, warn: Warn) -> None:
        super().validate_sample(sample, warn)
        if not self.tokenizer and (code := _USUAL.get(language := _language(self.ideals(sample)))):
            warn(
                f"BLEU splits {language} with the tokenizer {_TOKENIZERS.get(language, '13a')}. "
                f"For scores like published ones, pip install 'sacrebleu[{code}]' and add "
                f"eval.args.tokenizer={code}-mecab."
            )

    def summary(self, log: EventLog) -> dict[str, float | None]:
        matches = [line["data"] for line in log.lines_of("match")]
        answers = [match.get("extracted", match["sampled"]) or "" for match in matches]
        ideals = [e if isinstance(e := match["expected"], list) else [e] for match in matches]
        # sacreBLEU wants a list for each reference, with None where a sample has fewer.
        references = list(itertools.zip_longest(*ideals))
        scorer = self._scorer(itertools.chain.from_iterable(ideals))
        return {"sacrebleu_score": scorer.corpus_score(answers, references).score}

    def _scorer(self, ideals: Iterable[str]) -> Any:
        return self._scorers[self.tokenizer or _TOKENIZERS.get(_language(ideals), "13a")]


def _language(texts: Iterable[str]) -> str:
    """By the commonest script. Three letters of an alphabet count as one character of another."""
    text = " ".join(texts)
    script = max(reversed(_SCRIPTS), key=lambda name: len(_SCRIPTS[name].findall(text)))
    if script != "Chinese or Japanese":
        return script
    kana, han = (len(re.findall(f"[{characters}]", text)) for characters in (_KANA, _HAN))
    return "Japanese" if kana > han / 20 else "Chinese"
