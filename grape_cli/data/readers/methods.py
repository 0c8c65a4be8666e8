"""Methods as a dataset: each is an example whose program is its name."""

__lazy_modules__ = ["grape_cli.languages.methods.extraction"]

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from grape_cli.core import limits
from grape_cli.core.errors import GrapeError
from grape_cli.data.examples import Example
from grape_cli.languages.base import Language
from grape_cli.languages.methods.extraction import read_methods

if TYPE_CHECKING:
    # `dataclass` would resolve a lazy import that a field's annotation names, and load NumPy.
    from grape_cli.languages.methods.arrays import MethodArrays

NAMING_METRICS = ("f1", "precision", "recall")


@dataclass(frozen=True)
class MethodExamples(Sequence[Example]):
    """A view of `MethodArrays`, which need a fraction of the memory of a list of `Example`s."""

    methods: "MethodArrays"

    def __len__(self) -> int:
        return len(self.methods)

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, int):
            return MethodExamples(self.methods[index])
        method, strings = self.methods[index], self.methods.strings
        text = " ".join([strings[text_id] for text_id in method.texts.tolist() if text_id])
        return Example(text, method.name, method.origin)


def read_method_examples(paths: Sequence[Path], language: Language) -> MethodExamples:
    methods = read_methods(paths, language, limits.MAX_METHOD_NODES)
    if not len(methods):
        cause = f" ({methods.skipped[0]})" if methods.skipped else ""
        raise GrapeError(f"{', '.join(map(str, paths))}: contains no methods with a body{cause}")
    return MethodExamples(methods)


def format_skipped_files(examples: Sequence[Example]) -> str:
    """Return a warning that lists the skipped source files, or "" if there are none."""
    skipped = examples.methods.skipped if isinstance(examples, MethodExamples) else []
    if not skipped:
        return ""
    details = "".join(f"\n  {message}" for message in skipped[:5])
    return f"skipped {len(skipped):,} files that cannot be read or parsed:{details}"
