"""The BLEU-4 variants that HearthStone and Concode report. Both return a score in [0, 1]."""

__lazy_modules__ = ["sacrebleu.metrics"]

import re
from collections.abc import Sequence
from statistics import fmean

from sacrebleu.metrics import BLEU


def tokenize_code(code: str) -> list[str]:
    """Split into words and punctuation characters, and at camel-case boundaries. `'` equals `"`."""
    normalized = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", code.replace("'", '"'))
    return re.findall(r"[A-Za-z0-9_]+|\S", normalized)


def compute_mean_sentence_bleu(predictions: Sequence[str], references: Sequence[str]) -> float:
    """Return the mean of the unsmoothed sentence scores, with tokens from `tokenize_code`."""
    scorer = _build_scorer()

    def score_sentence(prediction: str, reference: str) -> float:
        prediction, reference = (" ".join(tokenize_code(code)) for code in (prediction, reference))
        return scorer.corpus_score([prediction], [[reference]]).score / 100

    return fmean(score_sentence(*pair) for pair in zip(predictions, references, strict=True))


def compute_corpus_bleu(predictions: Sequence[str], references: Sequence[str]) -> float:
    """Return CodeXGLUE's corpus score: space-separated tokens, and 1 added to every count."""
    scorer = _build_scorer()
    unsmoothed = scorer.corpus_score(list(predictions), [list(references)])
    # sacrebleu's add-k smoothing excludes unigrams.
    match_counts = [count + 1 for count in unsmoothed.counts]
    total_counts = [count + 1 for count in unsmoothed.totals]
    result = scorer.compute_bleu(match_counts, total_counts, unsmoothed.sys_len, unsmoothed.ref_len)
    return result.score / 100


def _build_scorer() -> BLEU:
    return BLEU(tokenize="none", smooth_method="none", force=True)
