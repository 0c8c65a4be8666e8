"""From text and program pairs to encoded examples: in parallel, and cached by content."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from grape_cli.configs.settings import FeatureSettings
from grape_cli.core import limits
from grape_cli.core.cache import CacheEntry, open_cache
from grape_cli.core.errors import GrapeError, ParseError
from grape_cli.core.parallel import map_chunks
from grape_cli.core.sampling import sample_by_stride
from grape_cli.data.examples import DatasetSpec, Example, Split
from grape_cli.data.parsing import format_parse_failures, parse_examples
from grape_cli.features.arrays import EncodedExamples
from grape_cli.features.conventions import fit_conventions, merge_conventions
from grape_cli.features.copying import Text
from grape_cli.features.correction import count_words
from grape_cli.features.domain import fit_domain_profile
from grape_cli.features.featurizer import Featurizer
from grape_cli.features.link_scores import LinkScorer
from grape_cli.features.normalization import TextTokenizer
from grape_cli.features.spacing import Spacing, fit_spacing
from grape_cli.features.vocabulary import DomainProfile, Vocabulary, build_vocabulary
from grape_cli.grammar.derivation import Derivation
from grape_cli.grammar.rules import Grammar
from grape_cli.storage import serialization
from grape_cli.storage.schema import GrammarRecord, VocabularyRecord
from grape_cli.tasks.base import TextResources

Pair = tuple[Text, Derivation]
_MAX_LINK_SAMPLE_SIZE, _MAX_PROFILE_EXAMPLES = 5000, 1000


class PreparedData(NamedTuple):
    grammar: Grammar
    vocabulary: Vocabulary
    items: EncodedExamples
    # The index of each item's example.
    example_indices: np.ndarray


def preprocess_text(spec: DatasetSpec, example: Example) -> Text:
    text = Text(spec.preprocess_text(example.text))
    if len(text.raw) > limits.MAX_TEXT_WORDS and len(text.words) > limits.MAX_TEXT_WORDS:
        raise GrapeError(
            f"{example.origin or 'text'}: {len(text.words):,} words, "
            f"above the limit of {limits.MAX_TEXT_WORDS:,}"
        )
    return text


def parse_pairs(spec: DatasetSpec, examples: Split) -> dict[int, Pair]:
    """Return the examples that parse, by index."""
    return {
        index: (preprocess_text(spec, examples[index]), result)
        for index, result in enumerate(parse_examples(spec.language, examples))
        if not isinstance(result, ParseError)
    }


def encode_pairs(
    featurizer: Featurizer, pairs: Mapping[int, Pair]
) -> tuple[EncodedExamples, np.ndarray]:
    """Return the items, and the key of each item's pair."""

    def encode_chunk(chunk: Sequence[Pair]) -> tuple[EncodedExamples, list[int]]:
        windows = [
            list(featurizer.encode_derivation(text, featurizer.encode_text(text), derivation))
            for text, derivation in chunk
        ]
        items = EncodedExamples.from_examples([item for items in windows for item in items])
        return items, [len(items) for items in windows]

    values = list(map(featurizer.tokenize_pair, pairs.values()))
    if featurizer.links:
        featurizer.links.prepare_texts(text for text, _ in values)
    # An encoder's thread pool cannot be used in a forked process.
    can_fork = not (featurizer.links and featurizer.links.linker.embed)
    chunks = map_chunks(encode_chunk, values) if can_fork else [encode_chunk(values)]
    item_counts = np.array([count for _, counts in chunks for count in counts], np.int64)
    example_indices = np.repeat(np.array(list(pairs), np.int64), item_counts)
    return EncodedExamples.concatenate([items for items, _ in chunks]), example_indices


def prepare_training_data(
    spec: DatasetSpec,
    train: Split,
    settings: FeatureSettings,
    base: tuple[Grammar, Vocabulary] | None,
    resources: TextResources,
) -> PreparedData:
    """Build the vocabulary from `train` and that of `base`, and encode `train` with it."""
    language, (encoder_spec, word_encoder, synonyms) = spec.language, resources

    def compute_entry() -> CacheEntry:
        if not (pairs := parse_pairs(spec, train)):
            failures = format_parse_failures(language, train)
            raise GrapeError(f"none of the {len(train):,} training programs parses:{failures}")
        if settings.normalize_text:
            tokenizer = TextTokenizer(language, fit_conventions(language, list(pairs.values())))
            pairs = {i: (tokenizer.tokenize_text(x.raw, y), y) for i, (x, y) in pairs.items()}
        grammar, vocabulary = build_vocabulary(
            language, list(pairs.values()), settings, base, synonyms
        )
        if settings.normalize_text:
            conventions = count_words(
                tokenizer, list(pairs.values()), vocabulary.copy_transforms, set(vocabulary.words)
            )
            if base and (base_conventions := base[1].text_conventions):
                conventions = merge_conventions(conventions, base_conventions)
            vocabulary = replace(vocabulary, text_conventions=conventions)
        vocabulary = replace(vocabulary, encoder_spec=encoder_spec)
        featurizer = Featurizer(grammar, vocabulary, settings, word_encoder, language)
        items, example_indices = encode_pairs(featurizer, pairs)
        if featurizer.links:
            scorer = LinkScorer(grammar, featurizer.links, vocabulary.link_statistics)
            sample = sample_by_stride(list(pairs.values()), _MAX_LINK_SAMPLE_SIZE)
            statistics = scorer.fit_statistics(sample, featurizer.word_ids)
            vocabulary = replace(vocabulary, link_statistics=statistics)
        if spec.kind == "pairs":
            domain, spacing = _fit_profiles(
                spec, featurizer, train, pairs, base[1] if base else None
            )
            vocabulary = replace(vocabulary, domain=domain, spacing=spacing)
        vectors = word_encoder.cached_vectors if word_encoder else {}
        arrays = {"example_indices": example_indices, "word_vectors": np.array([*vectors.values()])}
        return [*_serialize(grammar, vocabulary), [*vectors]], vars(items) | arrays

    parameters = [
        *(
            "train",
            spec.kind,
            spec.benchmark,
            language.kind,
            language.parser_id,
            settings,
            synonyms,
        ),
        serialization.serialize_grammar(language.grammar).model_dump(),
        base and _serialize(*base),
        encoder_spec and serialization.serialize_encoder_spec(encoder_spec).model_dump(),
    ]
    contents = (repr((x.text, x.program, x.extra, x.derivation)) for x in train)
    with open_cache("prepared", parameters) as cache:
        (grammar, vocabulary, words), stored_arrays = cache.load_or_compute(contents, compute_entry)
    arrays = dict(stored_arrays)
    example_indices, word_vectors = arrays.pop("example_indices"), arrays.pop("word_vectors")
    if word_encoder:
        word_encoder.cached_vectors.update(zip(words, word_vectors, strict=True))
    return PreparedData(
        serialization.deserialize_grammar(GrammarRecord.model_validate(grammar)),
        serialization.deserialize_vocabulary(VocabularyRecord.model_validate(vocabulary)),
        EncodedExamples(**arrays),
        example_indices,
    )


def _fit_profiles(
    spec: DatasetSpec,
    featurizer: Featurizer,
    train: Split,
    pairs: Mapping[int, Pair],
    base: Vocabulary | None,
) -> tuple[DomainProfile, Spacing]:
    """Fit the parts of the vocabulary that only prediction uses. `pairs` is by index in `train`."""
    indices = sample_by_stride(range(len(train)), _MAX_PROFILE_EXAMPLES)
    sample = {index: pairs[index] for index in indices if index in pairs}
    programs = {train[index].program: derivation for index, (_, derivation) in sample.items()}
    domain = fit_domain_profile(featurizer, [*sample.values()], len(indices) < len(train), base)
    return domain, fit_spacing(spec.language, programs)


def _serialize(grammar: Grammar, vocabulary: Vocabulary) -> list[dict]:
    return [
        serialization.serialize_grammar(grammar).model_dump(),
        serialization.serialize_vocabulary(vocabulary).model_dump(),
    ]
