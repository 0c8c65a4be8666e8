"""Rehearsal: a run that starts from another also trains on its pairs, so as not to forget them."""

from collections.abc import Sequence
from pathlib import Path

from grape_cli.core.errors import ParseError
from grape_cli.core.files import get_relative_path
from grape_cli.core.sampling import sample_by_stride
from grape_cli.data.examples import Example, Split
from grape_cli.data.parsing import parse_examples
from grape_cli.languages import Language
from grape_cli.storage.runs import Run
from grape_cli.storage.schema import ReplayRecord
from grape_cli.storage.splits import find_source_split

_MAX_REPLAYED_PAIRS = 5000
# New pairs are repeated, up to a limit, until there is one for this many replayed pairs.
_REPLAY_RATIO, _MAX_REPEAT_COUNT = 4, 20


def list_replay_sources(base: Run) -> list[ReplayRecord]:
    """Return all data that `base` trained on, newest first. Formats 1 to 3 record none."""
    manifest = base.manifest
    if manifest.data is None:
        return []
    return [
        ReplayRecord(benchmark=manifest.benchmark, **manifest.data.model_dump()),
        *manifest.replay,
    ]


def rebase_source(source: ReplayRecord, old_directory: Path, new_directory: Path) -> ReplayRecord:
    paths = {
        option: [get_relative_path(old_directory / path, new_directory) for path in option_paths]
        for option, option_paths in source.run_relative_paths.items()
    }
    return source.model_copy(update={"run_relative_paths": paths})


def read_replay_source(run: Run, source: ReplayRecord) -> Split:
    return find_source_split(run, source, "train", source.benchmark)


def mix_replayed_pairs(
    language: Language, train: Split, dev: Split, sources: Sequence[Split]
) -> Split:
    """A newer pair replaces any older one with its text. One that does not parse is left out."""
    texts = {example.text for example in (*train, *dev)}
    candidates: list[Example] = []
    for examples in sources:
        candidates += [example for example in examples if example.text not in texts]
        texts.update(example.text for example in examples)
    candidates = list(sample_by_stride(candidates, _MAX_REPLAYED_PAIRS))
    results = parse_examples(language, candidates)
    replayed = [
        x
        for x, result in zip(candidates, results, strict=True)
        if not isinstance(result, ParseError)
    ]
    repeat_count = min(1 + len(replayed) // (_REPLAY_RATIO * len(train)), _MAX_REPEAT_COUNT)
    return [*train] * repeat_count + replayed
