"""The built-in datasets. docs/benchmarks.md gives their sources and protocols."""

from grape_cli.core.errors import build_unknown_name_error
from grape_cli.data.benchmarks import (
    concode,
    demo,
    django,
    hearthstone,
    java_small,
    questions,
    strreg,
)
from grape_cli.data.benchmarks.base import Benchmark
from grape_cli.data.examples import Dataset, DatasetSpec
from grape_cli.languages import load_language

BENCHMARKS: dict[str, Benchmark] = {
    "demo": demo.DEMO,
    "django": django.DJANGO,
    "hearthstone": hearthstone.HEARTHSTONE,
    "atis": questions.ATIS,
    "jobs": questions.JOBS,
    "geo": questions.GEO,
    "strreg": strreg.STRREG,
    "concode": concode.CONCODE,
    "concode-small": concode.CONCODE_SMALL,
    "java-small": java_small.JAVA_SMALL,
}


def get_benchmark(name: str) -> Benchmark:
    if name not in BENCHMARKS:
        raise build_unknown_name_error("dataset", name, BENCHMARKS)
    return BENCHMARKS[name]


def load_benchmark(name: str) -> Dataset:
    """Return the benchmark with its language. No data file is read until a split is called."""
    benchmark = get_benchmark(name)
    spec = DatasetSpec(
        name=name,
        language=load_language(benchmark.language),
        kind=benchmark.kind,
        metrics=benchmark.metrics,
        benchmark=name,
        preprocess_text=benchmark.preprocess_text,
    )
    return Dataset(spec, benchmark.splits, subset_splits=benchmark.subset_splits)
