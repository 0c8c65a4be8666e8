"""Converters between runtime classes and the records of `schema`."""

__lazy_modules__ = [
    "grape_cli.data.benchmarks",
    "grape_cli.data.examples",
    "grape_cli.features.conventions",
    "grape_cli.features.copying",
    "grape_cli.features.link_scores",
    "grape_cli.features.rule_text",
    "grape_cli.features.spacing",
    "grape_cli.features.subwords",
    "grape_cli.features.vocabulary",
]

from grape_cli.data.benchmarks import get_benchmark
from grape_cli.data.examples import DatasetSpec
from grape_cli.features.conventions import TextConventions
from grape_cli.features.copying import CASE_TRANSFORMS, CopyTransform
from grape_cli.features.link_scores import LinkStatistics
from grape_cli.features.rule_text import Synonym
from grape_cli.features.spacing import Spacing
from grape_cli.features.subwords import PretrainedEncoderSpec
from grape_cli.features.vocabulary import DomainProfile, Vocabulary
from grape_cli.grammar.rules import Grammar, Rule, SourceLocation, Terminal
from grape_cli.languages import restore_language
from grape_cli.storage.schema import (
    ConventionsRecord,
    DomainRecord,
    EncoderRecord,
    GrammarRecord,
    RunManifest,
    VocabularyRecord,
)


def serialize_grammar(grammar: Grammar) -> GrammarRecord:
    return GrammarRecord(
        start=grammar.start,
        rules=[(rule.lhs, rule.rhs) for rule in grammar.rules],
        terminals={
            name: (terminal.pattern, terminal.priority, terminal.ignore_case)
            for name, terminal in grammar.terminals.items()
        },
        ignore=grammar.ignore,
        defined=grammar.defined,
        undefined=grammar.undefined,
        helpers=grammar.helpers,
        written_as=dict(grammar.written_as),
        places={
            name: (location.file, location.line)
            for name, location in grammar.source_locations.items()
        },
        format=grammar.format,
        notes=grammar.notes,
        hints=dict(grammar.hints),
        inlined=grammar.inlined,
    )


def deserialize_grammar(record: GrammarRecord) -> Grammar:
    return Grammar(
        start=record.start,
        rules=tuple(Rule(lhs, rhs) for lhs, rhs in record.rules),
        terminals={name: Terminal(*fields) for name, fields in record.terminals.items()},
        ignore=record.ignore,
        defined=record.defined,
        undefined=record.undefined,
        helpers=record.helpers,
        written_as=record.written_as,
        source_locations={name: SourceLocation(*fields) for name, fields in record.places.items()},
        format=record.format,
        notes=record.notes,
        hints=record.hints,
        inlined=record.inlined,
    )


def serialize_vocabulary(vocabulary: Vocabulary) -> VocabularyRecord:
    encoder_spec, domain = vocabulary.encoder_spec, vocabulary.domain
    return VocabularyRecord(
        words=vocabulary.words,
        characters=vocabulary.characters,
        forms=[
            (transform.case, transform.prefix, transform.suffix, transform.reading)
            for transform in vocabulary.copy_transforms
        ],
        conventions=_serialize_conventions(vocabulary.text_conventions),
        fragments=vocabulary.fragments,
        span=vocabulary.max_copy_length,
        usual=vocabulary.p99_step_count,
        longest=vocabulary.max_step_count,
        lexicon=vocabulary.translation_table,
        pretrained=serialize_encoder_spec(encoder_spec) if encoder_spec else None,
        fallback=vocabulary.fallback_program,
        values=vocabulary.name_subtokens,
        private_rules=vocabulary.private_rule_ids,
        synonyms=[(synonym.text, synonym.value) for synonym in vocabulary.synonyms],
        mention_rates=vocabulary.link_statistics.mention_rates,
        use_rates=vocabulary.link_statistics.use_rates,
        event_counts=vocabulary.link_statistics.event_counts,
        gaps=vocabulary.spacing.gaps,
        spellings=vocabulary.spacing.spellings,
        domain=None
        if domain is None
        else DomainRecord(word_rates=domain.word_rates, unknown_word_rate=domain.unknown_word_rate),
    )


def deserialize_vocabulary(record: VocabularyRecord) -> Vocabulary:
    if not all(case in CASE_TRANSFORMS for case, *_ in record.forms):
        raise ValueError("unknown copy transform")
    domain = record.domain
    return Vocabulary(
        words=record.words,
        characters=record.characters,
        copy_transforms=[CopyTransform(*fields) for fields in record.forms],
        text_conventions=_deserialize_conventions(record.conventions),
        fragments=record.fragments,
        max_copy_length=record.span,
        p99_step_count=record.usual,
        max_step_count=record.longest,
        translation_table=record.lexicon,
        encoder_spec=_deserialize_encoder_spec(record.pretrained) if record.pretrained else None,
        fallback_program=record.fallback,
        name_subtokens=record.values,
        private_rule_ids=record.private_rules,
        synonyms=[Synonym(*fields) for fields in record.synonyms],
        link_statistics=LinkStatistics(record.mention_rates, record.use_rates, record.event_counts),
        spacing=Spacing(record.gaps, record.spellings),
        domain=None
        if domain is None
        else DomainProfile(domain.word_rates, domain.unknown_word_rate),
    )


def serialize_encoder_spec(spec: PretrainedEncoderSpec) -> EncoderRecord:
    return EncoderRecord(
        name=spec.name,
        revision=spec.revision,
        config=spec.config,
        tokenizer=spec.tokenizer_json,
        before=spec.prefix_ids,
        after=spec.suffix_ids,
        longest=spec.max_length,
    )


def _deserialize_encoder_spec(record: EncoderRecord) -> PretrainedEncoderSpec:
    return PretrainedEncoderSpec(
        name=record.name,
        revision=record.revision,
        config=record.config,
        tokenizer_json=record.tokenizer,
        prefix_ids=record.before,
        suffix_ids=record.after,
        max_length=record.longest,
    )


def _serialize_conventions(conventions: TextConventions | None) -> ConventionsRecord | None:
    if conventions is None:
        return None
    return ConventionsRecord(
        number_notations=conventions.number_notations,
        split_notations=conventions.split_notations,
        has_decimal_comma=conventions.has_decimal_comma,
        escape_styles=conventions.escape_styles,
        inflections=conventions.inflections,
        significant_endings=conventions.significant_endings,
        bigram_counts=conventions.bigram_counts,
        value_word_counts=conventions.value_word_counts,
        copy_rates=conventions.copy_rates,
    )


def _deserialize_conventions(record: ConventionsRecord | None) -> TextConventions | None:
    if record is None:
        return None
    return TextConventions(
        number_notations=record.number_notations,
        split_notations=record.split_notations,
        has_decimal_comma=record.has_decimal_comma,
        escape_styles=list(record.escape_styles),
        inflections=record.inflections,
        significant_endings=record.significant_endings,
        bigram_counts=record.bigram_counts,
        value_word_counts=record.value_word_counts,
        copy_rates=record.copy_rates,
    )


def deserialize_dataset_spec(manifest: RunManifest, grammar: Grammar) -> DatasetSpec:
    benchmark = manifest.benchmark
    return DatasetSpec(
        name=manifest.name,
        language=restore_language(manifest.language, grammar.without_values()),
        kind=manifest.kind,
        metrics=tuple(manifest.metrics),
        benchmark=benchmark,
        preprocess_text=get_benchmark(benchmark).preprocess_text if benchmark else str,
    )
