"""Finding a run's data again. A run refers to its splits by relative path and checksum."""

import json
from collections.abc import Mapping
from pathlib import Path

from grape_cli.core.cache import ARCHIVE_ERRORS, CacheEntry, deserialize_entry
from grape_cli.core.errors import GrapeError
from grape_cli.core.files import get_relative_path, read_text, redact_absolute_path
from grape_cli.data.benchmarks import get_benchmark
from grape_cli.data.examples import Dataset, Example, Split
from grape_cli.data.readers.methods import MethodExamples
from grape_cli.data.sources import read_split, select_split_paths
from grape_cli.data.splits import derive_training_splits, hash_split
from grape_cli.languages.methods.serialization import deserialize_methods, serialize_methods
from grape_cli.storage.checksums import report_corruption
from grape_cli.storage.runs import Run
from grape_cli.storage.schema import DataReferenceRecord


class MissingSplitError(GrapeError):
    """A run's data was moved, deleted or changed. The caller adds how to supply it."""


def build_data_reference(
    run_directory: Path, dataset: Dataset, checksums: dict[str, str]
) -> DataReferenceRecord:
    paths = dataset.paths
    return DataReferenceRecord(
        run_relative_paths={
            option: [get_relative_path(path, run_directory) for path in option_paths]
            for option, option_paths in paths.items()
        },
        typed_paths={
            option: [redact_absolute_path(path.as_posix()) for path in option_paths]
            for option, option_paths in paths.items()
        },
        checksums=checksums,
        columns=dataset.columns,
    )


def load_split(run: Run, name: str, source_splits: Mapping[str, Split] | None = None) -> Split:
    """Return a split as `run` used it, from `source_splits` if the caller has read the data."""
    reference = run.manifest.data
    if reference is None:
        return _read_embedded_split(run, name)
    has_dev = "dev" in reference.checksums
    source_name = "train" if name == "dev" and not has_dev else name
    if source_splits:
        examples = source_splits[source_name]
    else:
        examples = find_source_split(run, reference, source_name, run.manifest.benchmark)
    if source_name != "train":
        return examples
    return derive_training_splits(examples, has_dev, run.settings)[name]


def find_source_split(
    run: Run, reference: DataReferenceRecord, name: str, benchmark: str | None
) -> Split:
    spec, expected_checksum = run.dataset_spec, reference.checksums[name]
    if benchmark:
        examples = get_benchmark(benchmark).splits[name]()
        if hash_split(examples) != expected_checksum:
            raise MissingSplitError(
                f"the {name} split of {benchmark} has changed since {run.path} began."
            )
        return examples

    problems = []
    for directory, stored_paths in (
        (run.path, reference.run_relative_paths),
        (Path(), reference.typed_paths),
    ):
        all_paths = {option: [directory / x for x in xs] for option, xs in stored_paths.items()}
        paths = select_split_paths(name, all_paths)
        if not paths and spec.kind != "sampled":
            raise MissingSplitError(f"the {name} data of {run.path} was not read from files.")
        files = [path for option_paths in paths.values() for path in option_paths]
        # A pipe, such as standard input, cannot be read again.
        if missing_files := [path for path in files if not (path.is_file() or path.is_dir())]:
            problems.append(f"{get_relative_path(missing_files[0], Path())} does not exist")
            continue
        try:
            examples = read_split(spec, name, paths, reference.columns)
        except GrapeError as error:
            problems.insert(0, str(error).rstrip("."))
            continue
        if hash_split(examples) == expected_checksum:
            return examples
        names = ", ".join(get_relative_path(path, Path()) for path in files)
        problems.insert(0, f"{names} has changed since training")
    raise MissingSplitError(f"cannot read the {name} data of {run.path}: {problems[0]}.")


def get_embedded_split_path(run: Run, name: str) -> Path | None:
    """Runs of formats 1 to 3 contain their splits. Return None for any other run."""
    if run.manifest.data is not None:
        return None
    return run.path / (f"{name}.npz" if run.manifest.kind == "naming" else f"{name}.jsonl.gz")


def _read_embedded_split(run: Run, name: str) -> Split:
    path = get_embedded_split_path(run, name)
    assert path is not None
    with report_corruption(path, OSError, *ARCHIVE_ERRORS):
        if run.manifest.kind == "naming":
            return deserialize_split(deserialize_entry(path.read_bytes()))
        rows = [json.loads(line) for line in read_text(path).split("\n") if line]
        return deserialize_split((rows, {}))


def serialize_split(examples: Split) -> CacheEntry:
    if isinstance(examples, MethodExamples):
        return serialize_methods(examples.methods.compact())
    return [[x.text, x.program, x.origin, x.extra, x.derivation] for x in examples], {}


def deserialize_split(entry: CacheEntry) -> Split:
    rows, arrays = entry
    if arrays:
        return MethodExamples(deserialize_methods(entry))
    return [
        Example(text, program, origin, extra, derivation and tuple(derivation))
        for text, program, origin, extra, derivation in rows
    ]
