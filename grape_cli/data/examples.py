"""Examples, and the record of a set of them with their language."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from grape_cli.grammar.derivation import Derivation
from grape_cli.languages.base import Language


class Example(NamedTuple):
    text: str
    program: str
    # Where the program was read, as "file:line".
    origin: str = ""
    # What a metric needs besides the program, as JSON values.
    extra: Mapping[str, object] | None = None
    # Set where the derivation is known without parsing, as for a sampled program.
    derivation: Derivation | None = None


# The names of the two columns, or record fields, that hold the text and the program.
Fields = tuple[str, str]
PAIR_FIELDS = ("text", "program")
# "programs" and "sampled" examples have no text.
DatasetKind = Literal["pairs", "programs", "sampled", "naming"]
Split = Sequence[Example]
# Each split is read when its function is called.
SplitReaders = Mapping[str, Callable[[], Split]]


@dataclass(frozen=True)
class DatasetSpec:
    """What a run keeps of its dataset: everything but the examples."""

    name: str
    language: Language
    kind: DatasetKind = "pairs"
    # Keys of `metrics.METRICS`. The first is the headline metric.
    metrics: tuple[str, ...] = ("exact",)
    # The key in `BENCHMARKS`. None for a user's data, even if its name is that of a benchmark.
    benchmark: str | None = None
    preprocess_text: Callable[[str], str] = str


@dataclass(frozen=True)
class Dataset:
    spec: DatasetSpec
    # There is always "train".
    splits: SplitReaders
    # The files that the splits are read from, by the option that named them, such as "dev_text".
    paths: Mapping[str, Sequence[Path]] = field(default_factory=dict)
    # The splits whose examples are all in another split too.
    subset_splits: tuple[str, ...] = ()
    # Synonyms, as examples whose program is a literal or a terminal's value.
    lexicon: Split = ()
    # The `columns` argument with which `sources.read_split` reads `paths` again.
    columns: Fields = PAIR_FIELDS

    @property
    def language(self) -> Language:
        return self.spec.language

    @property
    def metrics(self) -> tuple[str, ...]:
        return self.spec.metrics
