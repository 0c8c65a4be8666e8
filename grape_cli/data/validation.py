"""The checks and statistics of `grape check`, which need no training."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress

from grape_cli.core import limits
from grape_cli.core.errors import ParseError
from grape_cli.core.parallel import parallel_map
from grape_cli.core.sampling import sample_by_stride
from grape_cli.core.tokenization import split_words
from grape_cli.data.examples import Dataset, Example
from grape_cli.data.failures import Failure, find_round_trip_error
from grape_cli.data.parsing import format_parse_error, parse_examples
from grape_cli.data.readers.methods import MethodExamples
from grape_cli.data.suggestions import PairSuggestion, suggest_programs
from grape_cli.grammar.derivation import Derivation
from grape_cli.grammar.sample import find_usable_rules
from grape_cli.languages.base import Language

# Searching for a second derivation costs more than finding the first, so each split is sampled.
_AMBIGUITY_SAMPLE_SIZE = 200
# Finding the copyable values of this many pairs takes about a second.
_COPY_SAMPLE_SIZE = 2000
# Takes (text, derivation) pairs. Returns their number of terminal values, and the pair's index, the
# terminal and the value of each that cannot be copied.
CopyCounter = Callable[
    [Language, list[tuple[str, Derivation]]], tuple[int, list[tuple[int, str, str]]]
]


@dataclass
class LengthStatistics:
    median: int
    p99: int
    maximum: int
    # The origin of the longest example.
    maximum_origin: str


@dataclass
class CopyStatistics:
    value_count: int
    # The origin and the text of each terminal value that its pair's text does not contain.
    uncopyable_values: list[tuple[str, str]]


@dataclass
class SplitReport:
    example_count: int
    # Whether another split contains all of these examples. Only that split lists their errors
    # and counts towards the totals.
    is_subset: bool = False
    parse_errors: list[Failure] = field(default_factory=list)
    round_trip_errors: list[Failure] = field(default_factory=list)
    text_length_errors: list[Failure] = field(default_factory=list)
    empty_text_origins: list[str] = field(default_factory=list)
    # The examples whose text occurs with more than one derivation.
    contradictory_origins: list[str] = field(default_factory=list)
    ambiguous_origins: list[str] = field(default_factory=list)
    text_lengths: LengthStatistics | None = None
    derivation_lengths: LengthStatistics | None = None
    # The number of examples whose "text", "program" or whole "pair" is also in train.
    train_overlap: dict[str, int] = field(default_factory=dict)
    # The number of examples that need a rule that train never uses.
    unseen_rule_example_count: int = 0
    # Whether the texts parse although most programs do not.
    has_swapped_columns: bool = False
    copying: CopyStatistics | None = None

    @property
    def failures(self) -> list[Failure]:
        return [*self.parse_errors, *self.round_trip_errors, *self.text_length_errors]


@dataclass
class ValidationReport:
    example_count: int = 0
    # The examples that do not parse, do not round-trip, or exceed `MAX_TEXT_WORDS`.
    failure_count: int = 0
    splits: dict[str, SplitReport] = field(default_factory=dict)
    # The number of rules that a program can use, and the labels of those that train does not.
    usable_rule_count: int = 0
    unused_rule_labels: list[str] = field(default_factory=list)
    suggestions: list[PairSuggestion] = field(default_factory=list)


def validate_dataset(dataset: Dataset, count_uncopyable_values: CopyCounter) -> ValidationReport:
    kind = dataset.spec.kind
    if kind == "naming":
        return _validate_methods(dataset)
    language, report = dataset.language, ValidationReport()
    train: Sequence[Example] = []
    train_rule_ids: set[int] = set()
    train_derivations: list[Derivation] = []
    for name in sorted(dataset.splits, key="train".__ne__):
        examples = dataset.splits[name]()
        split = report.splits[name] = SplitReport(len(examples), name in dataset.subset_splits)
        derivations: dict[int, Derivation] = {}
        for index, result in enumerate(parse_examples(language, examples)):
            if isinstance(result, ParseError):
                message = format_parse_error(examples[index], result)
                split.parse_errors.append(Failure(examples[index].origin, result.reason, message))
            else:
                derivations[index] = result
        failed_indices = set(range(len(examples))) - set(derivations)
        split.derivation_lengths = _summarize_lengths(
            [(len(steps), examples[index].origin) for index, steps in derivations.items()]
        )
        # Sampled examples are trained on as derivations, and are never parsed from text.
        if kind != "sampled":
            failed_indices |= _check_programs(language, examples, derivations, split)
        if kind == "pairs":
            failed_indices |= _check_texts(examples, derivations, split)
            if name == "train":
                split.copying = _find_uncopyable_values(
                    language, examples, derivations, count_uncopyable_values
                )
            if 2 * len(derivations) < len(examples):
                results = parse_examples(language, [Example("", x.text) for x in examples[:20]])
                split.has_swapped_columns = not any(isinstance(x, ParseError) for x in results)
        rule_id_sets = [
            {step for step in steps if isinstance(step, int)} for steps in derivations.values()
        ]
        if name == "train":
            train, train_rule_ids = examples, set().union(*rule_id_sets)
            train_derivations = list(derivations.values())
        else:
            split.train_overlap = _count_overlap(train, examples, kind == "pairs")
            split.unseen_rule_example_count = sum(not ids <= train_rule_ids for ids in rule_id_sets)
        if split.is_subset:
            split.parse_errors, split.round_trip_errors, split.text_length_errors = [], [], []
        else:
            report.example_count += len(examples)
            report.failure_count += len(failed_indices)
    usable_rule_ids = find_usable_rules(language.grammar)
    if kind == "pairs" and not dataset.spec.benchmark:
        unused_rule_ids = [x for x in usable_rule_ids if x not in train_rule_ids]
        report.suggestions = suggest_programs(language, train_derivations, unused_rule_ids)
    report.usable_rule_count = len(usable_rule_ids)
    report.unused_rule_labels = [
        language.grammar.rules[rule_id].label
        for rule_id in usable_rule_ids
        if rule_id not in train_rule_ids
    ]
    return report


def _validate_methods(dataset: Dataset) -> ValidationReport:
    """An example is a method, and a failure is a whole file."""
    report = ValidationReport()
    for name, read_split in dataset.splits.items():
        examples = read_split()
        assert isinstance(examples, MethodExamples)
        failures = []
        for message in examples.methods.skipped:
            origin, _, cause = message.partition(": ")
            failures.append(Failure(origin, cause, message))
        report.splits[name] = SplitReport(len(examples), parse_errors=failures)
        report.example_count += len(examples)
        report.failure_count += len(examples.methods.skipped)
    return report


def _check_programs(
    language: Language,
    examples: Sequence[Example],
    derivations: dict[int, Derivation],
    split: SplitReport,
) -> set[int]:
    """Record round-trip errors and ambiguity in `split`, and return the indices that fail."""
    by_program = {examples[index].program: steps for index, steps in derivations.items()}
    results = parallel_map(partial(find_round_trip_error, language), list(by_program.items()))
    errors = dict(zip(by_program, results, strict=True))
    failed_indices = []
    for index in derivations:
        if error := errors[examples[index].program]:
            failed_indices.append(index)
            origin, (cause, message) = examples[index].origin, error
            split.round_trip_errors.append(Failure(origin, cause, f"{origin}: {message}"))
    sample = sample_by_stride([examples[x] for x in derivations], _AMBIGUITY_SAMPLE_SIZE + 1)
    flags = parallel_map(language.is_ambiguous, [example.program for example in sample])
    split.ambiguous_origins = [example.origin for example in compress(sample, flags)]
    return set(failed_indices)


def _find_uncopyable_values(
    language: Language,
    examples: Sequence[Example],
    derivations: dict[int, Derivation],
    count_uncopyable_values: CopyCounter,
) -> CopyStatistics:
    indices = sample_by_stride(list(derivations), _COPY_SAMPLE_SIZE + 1)
    value_count, uncopyable = count_uncopyable_values(
        language, [(examples[index].text, derivations[index]) for index in indices]
    )
    values = [
        (examples[indices[index]].origin, value) for index, _, value in uncopyable if value.strip()
    ]
    # Whitespace, such as a newline token, is layout that no text mentions.
    return CopyStatistics(value_count - len(uncopyable) + len(values), values)


def _check_texts(
    examples: Sequence[Example], derivations: dict[int, Derivation], split: SplitReport
) -> set[int]:
    """Record the texts' lengths and defects in `split`, and return the indices that fail."""
    lengths = [(len(split_words(example.text)), example.origin) for example in examples]
    split.text_lengths = _summarize_lengths(lengths)
    split.empty_text_origins = [origin for word_count, origin in lengths if not word_count]
    derivations_by_text = defaultdict(set)
    for index, derivation in derivations.items():
        derivations_by_text[examples[index].text].add(derivation)
    split.contradictory_origins = [
        example.origin for example in examples if len(derivations_by_text[example.text]) > 1
    ]
    limit = f"{limits.MAX_TEXT_WORDS:,}"
    errors = {
        index: Failure(
            origin,
            f"the text has more than {limit} words",
            f"{origin}: the text has {word_count:,} words, and the limit is {limit}",
        )
        for index, (word_count, origin) in enumerate(lengths)
        if word_count > limits.MAX_TEXT_WORDS
    }
    split.text_length_errors = list(errors.values())
    return set(errors)


def _summarize_lengths(lengths: list[tuple[int, str]]) -> LengthStatistics | None:
    """`lengths` has each example's length and origin."""
    if not lengths:
        return None
    lengths = sorted(lengths, key=lambda pair: pair[0])
    median, p99 = lengths[len(lengths) // 2][0], lengths[len(lengths) * 99 // 100][0]
    return LengthStatistics(median, p99, *lengths[-1])


def _count_overlap(
    train: Sequence[Example], examples: Sequence[Example], has_text: bool
) -> dict[str, int]:
    """The comparison ignores whitespace, and the case of a text."""

    def build_keys(example: Example) -> list[tuple[str, object]]:
        text, program = "".join(example.text.casefold().split()), "".join(example.program.split())
        return [("text", text), ("program", program), ("pair", (text, program))]

    train_keys = {key for example in train for key in build_keys(example)}
    counts = Counter(key[0] for x in examples for key in build_keys(x) if key in train_keys)
    parts = ("text", "program", "pair") if has_text else ("program",)
    return {part: counts[part] for part in parts}
