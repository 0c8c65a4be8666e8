"""All that is induced from the training split: words, copy transforms, values and fragments."""

import random
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

from grape_cli.configs.settings import FeatureSettings
from grape_cli.core.parallel import map_chunks
from grape_cli.features import privacy
from grape_cli.features.actions import Actions, Fragment
from grape_cli.features.alignment.ibm1 import TranslationTable, drop_values, fit_translation_table
from grape_cli.features.conventions import TextConventions
from grape_cli.features.copying import (
    MAX_COPY_LENGTH,
    CopyTransform,
    Text,
    choose_copy_transforms,
)
from grape_cli.features.lexicon import resolve_lexicon_values
from grape_cli.features.link_scores import LinkStatistics
from grape_cli.features.privacy import Value
from grape_cli.features.rule_text import Synonym
from grape_cli.features.spacing import Spacing
from grape_cli.features.subwords import PretrainedEncoderSpec
from grape_cli.grammar.derivation import Derivation, walk_derivation
from grape_cli.grammar.rules import Grammar
from grape_cli.languages import Language

# Rows 0 and 1 of the word and character tables. No word contains a line break.
RESERVED_TOKENS = ["\npadding", "\nunknown"]
UNKNOWN_ID = 1
_MAX_VALUE_LENGTH = 200
_MIN_CHARACTER_COUNT, _MAX_CHARACTERS = 2, 2000
# The number of value occurrences from which copy transforms are chosen.
_TRANSFORM_SAMPLE_SIZE = 10_000
# A fragment gets an action if it has the minimum count in a sample of about this many steps.
_FRAGMENT_SAMPLE_STEPS, _MIN_FRAGMENT_COUNT = 1_000_000, 3

Pairs = Sequence[tuple[Text, Derivation]]


class DomainProfile(NamedTuple):
    """Aggregate statistics of the training texts. `features/domain.py` fits and uses them."""

    # For frequent words: the fraction of the texts that have the word outside values.
    word_rates: dict[str, float]
    # The expected fraction of a new text's uncopied content words that the vocabulary lacks.
    unknown_word_rate: float


@dataclass(frozen=True)
class Vocabulary:
    words: list[str]
    characters: list[str]
    copy_transforms: list[CopyTransform]
    fragments: list[Fragment]
    # In words.
    max_copy_length: int
    # The 99th percentile and the maximum of a training program's number of rules and values.
    p99_step_count: int
    max_step_count: int
    translation_table: TranslationTable = field(default_factory=dict)
    encoder_spec: PretrainedEncoderSpec | None = None
    # None without the setting `normalize_text`.
    text_conventions: TextConventions | None = None
    # The lexical rules whose labels exports mask. None if the run's format did not record them.
    private_rule_ids: list[int] | None = None
    # The prediction for a text if none of its candidates parses.
    fallback_program: str = ""
    # For method naming: the subtokens that the decoder can write without copying.
    name_subtokens: list[str] = field(default_factory=list)
    # The user's lexicon, and the rates that the link reranker uses.
    synonyms: list[Synonym] = field(default_factory=list)
    link_statistics: LinkStatistics = field(default_factory=lambda: LinkStatistics({}, {}, {}))
    spacing: Spacing = field(default_factory=lambda: Spacing({}, {}))
    # None if the run has no texts, or its format did not record it.
    domain: DomainProfile | None = None


class _CorpusCounts(NamedTuple):
    # A value counts once for each example, however often its program repeats it.
    uncopyable_values: Counter[Value]
    # The word count of each copyable value's shortest span.
    copy_lengths: Counter[int]
    words: Counter[str]
    fragments: Counter[Fragment]


def normalize_word(word: str, settings: FeatureSettings) -> str:
    key = unicodedata.normalize("NFKC", word).lower().replace("’", "'")
    return re.sub(r"\d", "0", key) if settings.mask_digits else key


def select_frequent[T](counts: Counter[T], min_count: int, max_size: int) -> list[T]:
    return [item for item, count in counts.most_common(max_size) if count >= min_count]


def merge_unique[T](first: list[T], second: list[T]) -> list[T]:
    return list(dict.fromkeys(first + second))


def build_vocabulary(
    language: Language,
    pairs: Pairs,
    settings: FeatureSettings,
    base: tuple[Grammar, Vocabulary] | None = None,
    synonyms: Sequence[Synonym] = (),
) -> tuple[Grammar, Vocabulary]:
    """Return the grammar with its lexical rules, and the vocabulary. Both extend `base`."""
    grammar, derivations = language.grammar, [derivation for _, derivation in pairs]
    transforms = _induce_copy_transforms(grammar, pairs)
    counts = _count_corpus(grammar, pairs, transforms, settings)
    values = _select_rule_values(counts.uncopyable_values, settings)
    program_counts = privacy.count_value_programs(grammar, derivations)
    public_values = {x for x, count in program_counts.items() if count >= privacy.MIN_PUBLIC_COUNT}
    if base:
        base_grammar, base_vocabulary = base
        values += find_inherited_values(language, base_grammar)
        public_values |= privacy.find_public_values(base_grammar, base_vocabulary.private_rule_ids)
        synonyms = merge_unique(list(synonyms), base_vocabulary.synonyms)
    values += list_lexicon_values(language, synonyms)

    terminals_with_rules = {terminal for terminal, _ in values}
    default_values = privacy.choose_default_values(language, terminals_with_rules, program_counts)
    # A default value that no training program contains was sampled from the terminal's pattern.
    public_values.update(value for value in default_values if value not in program_counts)
    values = sorted({*values, *default_values})
    unneeded_values = privacy.find_unneeded_values(program_counts, [*values, *public_values])
    translation_table = fit_translation_table(pairs) if settings.uses_translation_table else {}

    private_words = privacy.find_value_words(unneeded_values, pairs)
    # With `mask_digits`, a word with digits has a key that public words share.
    private_keys = {
        normalize_word(word, settings._replace(mask_digits=False)) for word in private_words
    }
    word_counts = Counter({word: n for word, n in counts.words.items() if word not in private_keys})
    words = select_frequent(word_counts, settings.min_word_count, settings.max_words)
    character_counts = Counter("".join(counts.words))
    characters = select_frequent(character_counts, _MIN_CHARACTER_COUNT, _MAX_CHARACTERS)
    step_counts = sorted(map(len, derivations))
    vocabulary = Vocabulary(
        words=RESERVED_TOKENS + words,
        characters=RESERVED_TOKENS + characters,
        copy_transforms=transforms,
        fragments=sorted(
            x for x, n in counts.fragments.items() if n >= _MIN_FRAGMENT_COUNT or settings.linking
        ),
        max_copy_length=_choose_max_copy_length(counts.copy_lengths),
        p99_step_count=step_counts[len(step_counts) * 99 // 100],
        max_step_count=step_counts[-1],
        translation_table=drop_values(translation_table, unneeded_values, private_words),
        private_rule_ids=[
            rule_id
            for rule_id, value in enumerate(values, len(grammar.rules))
            if value not in public_values
        ],
        # Programs without text are never predicted.
        fallback_program=privacy.build_fallback_program(
            language, derivations, values, public_values
        )
        if counts.words
        else "",
        synonyms=list(synonyms),
    )
    return grammar.with_values(values), _merge_base(vocabulary, base[1]) if base else vocabulary


def _iterate_values(grammar: Grammar, derivation: Derivation) -> Iterator[Value]:
    steps = walk_derivation(grammar, derivation)
    return ((symbol, step) for step, symbol, _ in steps if type(step) is str)


def _induce_copy_transforms(grammar: Grammar, pairs: Pairs) -> list[CopyTransform]:
    occurrences = (
        (text, value)
        for text, derivation in random.Random(0).sample(pairs, len(pairs))
        if text.raw
        for _, value in _iterate_values(grammar, derivation)
    )
    return choose_copy_transforms(islice(occurrences, _TRANSFORM_SAMPLE_SIZE))


def _count_corpus(
    grammar: Grammar, pairs: Pairs, transforms: list[CopyTransform], settings: FeatureSettings
) -> _CorpusCounts:
    actions = Actions(grammar, fold_leaves=not settings.linking)
    stride = 1 + sum(len(derivation) for _, derivation in pairs) // _FRAGMENT_SAMPLE_STEPS

    def count_chunk(chunk: Pairs) -> _CorpusCounts:
        uncopyable_values, copy_lengths = Counter[Value](), Counter[int]()
        for text, derivation in chunk:
            for terminal, value in dict.fromkeys(_iterate_values(grammar, derivation)):
                if text.words and (matches := text.find_copies(value, transforms)):
                    copy_lengths[1 + min(match.extra_word_count for match in matches)] += 1
                else:
                    uncopyable_values[terminal, value] += 1
        words = Counter(
            normalize_word(word.text, settings) for text, _ in chunk for word in text.words
        )
        sample = (derivation for _, derivation in chunk[::stride] if settings.fold_rules)
        fragments = actions.count_new_fragments(sample)
        return _CorpusCounts(uncopyable_values, copy_lengths, words, fragments)

    return _CorpusCounts(*map(_sum_counters, zip(*map_chunks(count_chunk, pairs), strict=True)))


def _sum_counters(counters: Iterable[Counter]) -> Counter:
    total: Counter = Counter()
    for counter in counters:
        total.update(counter)
    return total


def _select_rule_values(
    uncopyable_values: Counter[Value], settings: FeatureSettings
) -> list[Value]:
    """A value that is always copyable gets no rule, or the model would memorize it instead of
    learning to copy unseen values."""
    counts = Counter({x: n for x, n in uncopyable_values.items() if len(x[1]) <= _MAX_VALUE_LENGTH})
    return select_frequent(counts, settings.min_value_count, settings.max_values)


def find_inherited_values(language: Language, base_grammar: Grammar) -> list[Value]:
    """Return the values of `base_grammar`'s lexical rules that are valid in `language`."""
    return [
        (terminal, value)
        for rule_id, value in Actions(base_grammar).values.items()
        if (terminal := base_grammar.rules[rule_id].lhs) in language.grammar.terminals
        and language.accepts_value(terminal, value)
    ]


def list_lexicon_values(language: Language, synonyms: Sequence[Synonym]) -> list[Value]:
    resolved = resolve_lexicon_values(language, [synonym.value for synonym in synonyms])
    return [value for values in resolved.values() for value in values]


def _choose_max_copy_length(copy_lengths: Counter[int]) -> int:
    """If training copies multi-word spans, allow slightly longer ones than it contains."""
    max_length = max(copy_lengths, default=1)
    return min(max_length + 3, MAX_COPY_LENGTH) if max_length > 1 else 1


def _merge_base(vocabulary: Vocabulary, base: Vocabulary) -> Vocabulary:
    return replace(
        vocabulary,
        words=merge_unique(vocabulary.words, base.words),
        characters=merge_unique(vocabulary.characters, base.characters),
        copy_transforms=merge_unique(vocabulary.copy_transforms, base.copy_transforms),
        max_copy_length=max(vocabulary.max_copy_length, base.max_copy_length),
    )
