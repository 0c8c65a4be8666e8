"""Evidence of whether a text is about the same subject as the training texts.

Words that a program copies into values can be anything, so they count as neither known nor unknown.
"""

import math
from collections import Counter

import numpy as np

from grape_cli.features.featurizer import Featurizer
from grape_cli.features.linking import STOP_WORDS
from grape_cli.features.text import Text
from grape_cli.features.vocabulary import DomainProfile, Pairs, Vocabulary, normalize_word
from grape_cli.grammar.derivation import Derivation

# These are no evidence unless training has them.
_COURTESY_WORDS = frozenset(
    "can could hello hey hi just kindly me now ok okay please thank thanks would you".split()  # noqa: SIM905
)
# These occur in English texts on any subject.
_FUNCTION_WORDS = (STOP_WORDS | _COURTESY_WORDS).union(
    """
    about after all also am any been before but d did do does each get give had he her here his how
    if into its know let like ll m more most my need no not one our out over re s she should show so
    some t tell their them then there these they this those up us ve want we were what when where
    which who whose why will your
    """.split()  # noqa: SIM905
)
# The assumed fraction of off-topic texts that contain a given stop, function or content word.
_STOP_WORD_RATE, _FUNCTION_WORD_RATE, _CONTENT_WORD_RATE = 0.4, 0.08, 0.004
# The assumed fraction of an off-topic text's content words that the vocabulary lacks.
_OFF_TOPIC_UNKNOWN_RATE = 0.8
# Users are less uniform than a training set, so smaller estimates are raised to these.
_MIN_WORD_RATE, _MIN_UNKNOWN_RATE = 0.01, 0.03
_MAX_UNKNOWN_RATE = 0.6
# An unknown word counts as unknown at the first link score, and as known at the second.
_LINK_SCORE_RANGE = (0.3, 0.8)
# In nats: the evidence of an unknown word that names a rule.
_LINK_EVIDENCE = 2.0


def fit_domain_profile(
    featurizer: Featurizer, pairs: Pairs, is_sample: bool, base: Vocabulary | None
) -> DomainProfile:
    """Only words of the vocabulary get a rate, so the profile holds no private value."""
    texts = [list(_find_uncopied_words(featurizer, *pair).values()) for pair in pairs]
    text_counts = Counter(word for words in texts for word in dict.fromkeys(words))
    # Leave-one-out: a word at the minimum count would be unknown without its own text.
    max_unknown_count = 0 if is_sample else featurizer.settings.min_word_count
    is_unknown = [
        word not in featurizer.word_ids or text_counts[word] <= max_unknown_count
        for words in texts
        for word in words
        if word not in _FUNCTION_WORDS
    ]
    word_rates = dict(get_domain_profile(base).word_rates) if base else {}
    for word, count in text_counts.items():
        rate = round(count / len(texts), 3)
        if word in featurizer.word_ids and rate > word_rates.get(word, _MIN_WORD_RATE):
            word_rates[word] = rate
    return DomainProfile(word_rates, round((sum(is_unknown) + 1) / (len(is_unknown) + 2), 3))


def get_domain_profile(vocabulary: Vocabulary) -> DomainProfile:
    """For a run that stores none, apply Zipf's law to the words, which are sorted by frequency."""
    if vocabulary.domain:
        return vocabulary.domain
    words = vocabulary.words[2 : round(2 / _MIN_WORD_RATE)]
    return DomainProfile({x: min(1, 2 / rank) for rank, x in enumerate(words, 1)}, 0.1)


def compute_domain_features(
    featurizer: Featurizer, profile: DomainProfile, text: Text, derivation: Derivation
) -> dict[str, float]:
    """Each is a sum over words, divided by the square root of their number."""
    link_strengths = np.zeros(len(text.words))
    if featurizer.links and text.words:
        scores = featurizer.links.link_text(text).scores.max(1, initial=0)
        link_strengths = np.interp(scores, _LINK_SCORE_RANGE, (0, 1))
    uncopied_words = _find_uncopied_words(featurizer, text, derivation)
    known_words, word_count = set(), 0
    linked_count = unknown_count = unknown_function_count = 0.0
    for index, word in uncopied_words.items():
        if word in featurizer.word_ids:
            known_words.add(word)
        elif word in _COURTESY_WORDS:
            continue
        elif word in _FUNCTION_WORDS:
            unknown_function_count += 1
        else:
            linked_count += link_strengths[index]
            unknown_count += 1 - link_strengths[index]
        word_count += 1
    evidence = math.fsum(_compute_word_evidence(profile, word) for word in known_words)
    unknown_rate = min(max(profile.unknown_word_rate, _MIN_UNKNOWN_RATE), _MAX_UNKNOWN_RATE)
    sums = {
        "known_evidence": evidence + _LINK_EVIDENCE * linked_count,
        "unknown_words": unknown_count,
        "unknown_evidence": unknown_count * math.log(_OFF_TOPIC_UNKNOWN_RATE / unknown_rate),
        "unknown_function_words": unknown_function_count,
    }
    total_count = sum(word.text[:1].isalpha() for word in text.words)
    return {name: float(total) / math.sqrt(word_count + 1) for name, total in sums.items()} | {
        "copied_words": (total_count - len(uncopied_words)) / math.sqrt(total_count + 1)
    }


def _compute_word_evidence(profile: DomainProfile, word: str) -> float:
    """Return the log-likelihood ratio of a known word in favour of the domain, if positive."""
    off_topic_rate = _FUNCTION_WORD_RATE if word in _FUNCTION_WORDS else _CONTENT_WORD_RATE
    off_topic_rate = _STOP_WORD_RATE if word in STOP_WORDS else off_topic_rate
    return max(0.0, math.log(profile.word_rates.get(word, _MIN_WORD_RATE) / off_topic_rate))


def _find_uncopied_words(
    featurizer: Featurizer, text: Text, derivation: Derivation
) -> dict[int, str]:
    """Return by index, in normalized form, the alphabetic words that no value copies."""
    copied_indices = {
        index
        for value in {step for step in derivation if isinstance(step, str)}
        for match in featurizer.find_copies(text, value)
        for index in range(match.start, match.start + match.extra_word_count + 1)
    }
    return {
        index: normalize_word(word.text, featurizer.settings)
        for index, word in enumerate(text.words)
        if index not in copied_indices and word.text[:1].isalpha()
    }
