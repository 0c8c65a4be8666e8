"""Loading a `Dataset` from the data options."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self

from grape_cli.core.errors import GrapeError, build_unknown_name_error
from grape_cli.data.benchmarks import load_benchmark
from grape_cli.data.examples import (
    PAIR_FIELDS,
    Dataset,
    DatasetKind,
    DatasetSpec,
    Example,
    Fields,
    Split,
)
from grape_cli.data.readers.lexicon import read_lexicon
from grape_cli.data.readers.methods import NAMING_METRICS, read_method_examples
from grape_cli.data.readers.pairs import convert_pairs, read_pairs, read_parallel_files
from grape_cli.data.readers.programs import read_programs
from grape_cli.grammar.sample import sample_derivations
from grape_cli.languages import Language, load_language

SPLIT_NAMES = ("train", "dev", "test")
NAME_OPTIONS = ("dataset", "grammar", "start", "format", "task", "text_column", "program_column")
# Each takes any number of paths, whose examples are concatenated.
PATH_OPTIONS = (
    *(split + suffix for split in SPLIT_NAMES for suffix in ("", "_text", "_programs")),
    "programs",
    "lexicon",
)
_TASK_NAMES = ("generation", "naming")
_SAMPLED_PROGRAM_COUNT = 4000

PathOptions = Mapping[str, Sequence[Path]]


@dataclass(frozen=True)
class DataSource:
    """The command-line options of the same names. `paths` has those of `PATH_OPTIONS` given.

    `pairs` has the splits that are in memory, in a form that `convert_pairs` takes.
    """

    dataset: str | None = None
    grammar: str | Path | Language | None = None
    start: str | None = None
    format: str | None = None
    task: str | None = None
    paths: PathOptions = field(default_factory=dict)
    text_column: str | None = None
    program_column: str | None = None
    pairs: Mapping[str, Sequence[Any]] = field(default_factory=dict)

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        """Build a source from the Python API's keyword arguments.

        A path option takes a path or several. `train`, `dev` and `test` also take an iterable of
        (text, program) tuples or of mappings, or a pandas DataFrame.
        """
        names, paths, pairs = {}, {}, {}
        for name, value in options.items():
            if name not in (*NAME_OPTIONS, *PATH_OPTIONS):
                raise build_unknown_name_error("option", name, (*NAME_OPTIONS, *PATH_OPTIONS))
            if name in NAME_OPTIONS:
                names[name] = value
            elif value is not None:
                items = _list_items(name, value)
                if name in SPLIT_NAMES and not (items and all(map(_is_path, items))):
                    pairs[name] = items
                elif not all(map(_is_path, items)):
                    raise GrapeError(f"{name} takes paths, but is {value!r:.60}")
                elif items:
                    paths[name] = [Path(item) for item in items]
        return cls(**names, paths=paths, pairs=pairs)

    @property
    def columns(self) -> Fields:
        return self.text_column or PAIR_FIELDS[0], self.program_column or PAIR_FIELDS[1]

    @property
    def given_options(self) -> list[str]:
        names = [name for name in NAME_OPTIONS if getattr(self, name) is not None]
        return [*names, *self.paths, *self.pairs]

    def load_dataset(self) -> Dataset:
        if self.task not in (None, *_TASK_NAMES):
            raise build_unknown_name_error("task", str(self.task), _TASK_NAMES)
        if self.dataset is not None:
            self._allow_only("dataset", "task")
            dataset = load_benchmark(self.dataset)
            if self.task and (self.task == "naming") != (dataset.spec.kind == "naming"):
                raise GrapeError(f"--task {self.task} does not go with --dataset {self.dataset}")
            return dataset
        if self.grammar is None:
            raise GrapeError(
                "name the data: --dataset NAME, or --grammar GRAMMAR with --train FILE, with "
                "--programs PATH, or by itself. For a first try: --dataset demo"
            )
        if isinstance(self.grammar, Language):
            if self.start or self.format:
                raise GrapeError("start and format do not go with a Language object as grammar")
            language, name = self.grammar, "grammar"
        else:
            language = load_language(self.grammar, self.start, self.format)
            name = re.sub(r"[^\w-]+", "-", Path(self.grammar).stem).strip("-") or "grammar"
        kind = self._infer_kind()
        if kind == "naming":
            spec = DatasetSpec(f"{name}-naming", language, kind, NAMING_METRICS)
        else:
            spec = DatasetSpec(name, language, kind)
        splits = {
            split: partial(self._read_split, spec, split)
            for split in SPLIT_NAMES
            if split == "train" or self._has_split(split)
        }
        lexicon = read_lexicon(self.paths.get("lexicon", ()))
        return Dataset(spec, splits, self.paths, lexicon=lexicon, columns=self.columns)

    def read_test_split(self, spec: DatasetSpec) -> Split:
        """Read the test data alone, in the format that a run on `spec` takes."""
        if spec.kind != "pairs":
            self._allow_only("test")
        return self._read_split(spec, "test")

    def _has_split(self, split: str) -> bool:
        return split in self.pairs or bool(select_split_paths(split, self.paths))

    def _read_split(self, spec: DatasetSpec, split: str) -> Split:
        if self.columns[0].casefold() == self.columns[1].casefold():
            raise GrapeError(f"--text-column and --program-column are both {self.columns[0]!r}")
        if split not in self.pairs:
            return read_split(spec, split, self.paths, self.columns)
        if spec.kind != "pairs":
            raise GrapeError(f"{split} must be paths for data of the kind {spec.kind!r}, not pairs")
        if select_split_paths(split, self.paths):
            raise GrapeError(f"give {split} as pairs or as files, not both")
        return convert_pairs(split, self.pairs[split], self.columns)

    def _infer_kind(self) -> DatasetKind:
        if self.task == "naming":
            self._allow_only("task", "grammar", *SPLIT_NAMES)
            if not self._has_split("train"):
                raise GrapeError("--task naming needs --train, a directory of source files")
            return "naming"
        if "programs" in self.paths:
            self._allow_only("programs", "grammar", "start", "format", "dev", "test")
            return "programs"
        if self._has_split("train"):
            return "pairs"
        if self.paths or self.pairs:
            data_kind = "a lexicon" if "lexicon" in self.paths else "dev or test data"
            raise GrapeError(f"there is {data_kind} but no data for training. Add --train FILE.")
        self._allow_only("grammar", "start", "format", "task")
        return "sampled"

    def _allow_only(self, main_option: str, *other_options: str) -> None:
        for option in self.given_options:
            if option not in (main_option, *other_options):
                raise GrapeError(f"--{option.replace('_', '-')} does not go with --{main_option}")


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _list_items(option: str, value: Any) -> list[Any]:
    if _is_path(value):
        return [value]
    if hasattr(value, "iterrows"):  # iterating a DataFrame yields its column names
        return list(value.to_dict("records"))
    if isinstance(value, Mapping) or not isinstance(value, Iterable):
        raise GrapeError(f"{option} takes paths or a list of pairs, not a {type(value).__name__}")
    return list(value)


def select_split_paths(split: str, paths: PathOptions) -> PathOptions:
    """Return the options that name the files of `split`."""
    prefixes = ("train", "programs") if split == "train" else (split,)
    return {option: paths[option] for option in paths if option.startswith(prefixes)}


def read_split(
    spec: DatasetSpec, split: str, paths: PathOptions, columns: Fields = PAIR_FIELDS
) -> Split:
    if spec.kind == "pairs":
        return _read_pair_split(split, paths, columns)
    if spec.kind == "naming":
        return read_method_examples(paths[split], spec.language)
    if spec.kind == "sampled" and split == "train":
        return _sample_examples(spec.language)
    split_paths = paths["programs" if split == "train" else split]
    return [example for path in split_paths for example in read_programs(path, spec.language)]


def _read_pair_split(split: str, paths: PathOptions, columns: Fields) -> list[Example]:
    pair_paths, text_paths, program_paths = (
        paths.get(split + suffix, ()) for suffix in ("", "_text", "_programs")
    )
    if pair_paths and (text_paths or program_paths):
        raise GrapeError(f"give --{split}, or --{split}-text with --{split}-programs, not both")
    if len(text_paths) != len(program_paths):
        raise GrapeError(f"--{split}-text and --{split}-programs go together, equally often")
    files = [read_pairs(path, columns) for path in pair_paths]
    files += map(read_parallel_files, text_paths, program_paths)
    return [example for examples in files for example in examples]


def _sample_examples(language: Language) -> list[Example]:
    derivations = sample_derivations(
        language.grammar, _SAMPLED_PROGRAM_COUNT, 0, language.accepts_value
    )
    return [
        Example("", "", f"sample {number}", derivation=derivation)
        for number, derivation in enumerate(derivations, 1)
    ]
