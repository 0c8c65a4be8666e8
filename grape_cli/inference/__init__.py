"""Beam search, reranking and evaluation of a trained run."""

# Off-topic texts and lost values get a confidence below this. No other prediction does.
DEFAULT_MIN_CONFIDENCE = 0.02
