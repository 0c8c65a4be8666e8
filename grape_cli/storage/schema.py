"""The documents that runs and exports store. Field names and their order are the file format.

Runtime classes are converted field by field in `serialization`, so renaming one changes no file.
Any change of content or meaning here needs a new version and a step in `migrations`.
"""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from grape_cli.core.errors import GrapeError

RUN_FORMAT_VERSION = 4
EXPORT_FORMAT_VERSION = 1


def check_version(path: str | Path, version: int, max_version: int) -> None:
    if version > max_version:
        raise GrapeError(
            f"{path} has format version {version}, and this grape reads up to {max_version}. "
            "Upgrade grape."
        )


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class EncoderIdentityRecord(Record):
    name: str
    revision: str | None


class DataReferenceRecord(Record):
    """Where a run's data is. A built-in dataset has no paths."""

    # By the option that named them, such as "dev_text": relative to the run's directory, and as
    # they were typed, an absolute one by its name. That form still applies after the run is moved.
    run_relative_paths: dict[str, list[str]]
    typed_paths: dict[str, list[str]]
    # `hash_split` of each split, before dev is held out from train.
    checksums: dict[str, str]
    # The names of the text and the program in files of pairs.
    columns: tuple[str, str] = ("text", "program")


class ReplayRecord(DataReferenceRecord):
    benchmark: str | None


class RunManifest(Record):
    """run.json"""

    format_version: int
    name: str
    kind: Literal["pairs", "programs", "sampled", "naming"]
    benchmark: str | None
    language: str
    metrics: Annotated[list[str], Field(min_length=1)]
    # The number of examples in each split.
    splits: dict[str, int]
    fingerprint: str
    encoder: EncoderIdentityRecord | None
    # The SHA-256 of each file that never changes.
    checksums: dict[str, str]
    created: float
    # Every key of `Settings`: a stored run never takes a default.
    settings: dict[str, Any]
    # None if the run's directory contains the splits.
    data: DataReferenceRecord | None
    # The data of the runs that this one started from, newest first, whose pairs it trains on too.
    replay: list[ReplayRecord]
    # The name of the user's metric, which resuming must be given again. It is never imported.
    checkpoint_metric: str | None = None


class GrammarRecord(Record):
    """grammar.json"""

    start: str
    rules: list[tuple[str, tuple[str, ...]]]
    # Pattern, priority, and whether case is ignored.
    terminals: dict[str, tuple[str | None, int, bool]]
    ignore: tuple[str, ...]
    defined: tuple[str, ...]
    undefined: tuple[str, ...]
    helpers: tuple[str, ...]
    written_as: dict[str, str]
    # File and line.
    places: dict[str, tuple[str, int]]
    format: str
    notes: tuple[str, ...]
    hints: dict[str, Any]
    inlined: tuple[str, ...]


class ConventionsRecord(Record):
    number_notations: list[str] | None
    split_notations: list[str]
    has_decimal_comma: bool
    escape_styles: Annotated[list[Literal["verbatim", "doubled", "backslash"]], Field(min_length=1)]
    inflections: dict[str, str]
    significant_endings: list[str]
    bigram_counts: dict[str, dict[str, int]]
    value_word_counts: dict[str, int]
    copy_rates: dict[str, float]


class EncoderRecord(EncoderIdentityRecord):
    config: dict[str, Any]
    tokenizer: str
    before: list[int]
    after: list[int]
    longest: int


class DomainRecord(Record):
    word_rates: dict[str, Annotated[float, Field(gt=0)]]
    unknown_word_rate: float


class VocabularyRecord(Record):
    """vocab.json"""

    words: list[str]
    characters: list[str]
    # Case transform, prefix, suffix and reading.
    forms: list[tuple[str, str, str, str]]
    conventions: ConventionsRecord | None
    fragments: list[tuple[int, ...]]
    span: int
    usual: int
    longest: int
    lexicon: dict[str, dict[str, float]]
    pretrained: EncoderRecord | None
    fallback: str
    values: list[str]
    private_rules: list[int] | None
    # Text and value.
    synonyms: list[tuple[str, str]]
    mention_rates: dict[int, float]
    use_rates: dict[str, float]
    event_counts: dict[str, dict[str, int]]
    # Formats 1 to 3 have none of the following.
    gaps: dict[str, tuple[float, str]] = {}
    spellings: dict[str, str] = {}
    domain: DomainRecord | None = None


class CalibrationRecord(Record):
    """calibration.json, in a run that has dev data"""

    # By feature name.
    domain_weights: dict[str, float]
    correctness_weights: dict[str, float]


class ValidationRecord(Record):
    """A line of metrics.jsonl"""

    step: int
    progress: float
    examples_seen: int
    train_seconds: float
    loss: float
    epoch: float
    dev_loss: float | None
    dev_score: float | None
    # Whether this checkpoint replaced the one before it.
    best: bool


class TrainerStateRecord(Record):
    """The header of resume.safetensors"""

    step: int
    epoch: int
    batch: int
    examples_seen: int
    progress: float
    train_seconds: float
    seconds: float
    loss: float | None
    history: list[ValidationRecord]


class ScoresRecord(Record):
    """scores-SPLIT.json, in the runs of `grape compare`"""

    # The output of `grape evaluate --json`.
    summary: dict[str, Any]
    example_scores: list[float]


class ExportHeader(Record):
    """The metadata key "grape" of an export. Adding an optional field keeps its version."""

    model_config = ConfigDict(extra="ignore")

    format_version: int
    labels: list[str]
    counts: list[int]
    grammar_hash: str
    settings: dict[str, Any]
    grammar: GrammarRecord
    values_masked: bool = False
    vectors_checksum: str | None = None
