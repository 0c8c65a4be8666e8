"""Labelled vectors and their safetensors file."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from grape_cli.core.errors import GrapeError
from grape_cli.core.files import redact_absolute_path
from grape_cli.embeddings.files import read_vector_file, write_vector_file
from grape_cli.embeddings.neighbours import normalize_rows
from grape_cli.embeddings.programs import PROGRAM_TENSOR_NAME
from grape_cli.grammar.graph import RelationGraph
from grape_cli.grammar.rules import Grammar, Rule
from grape_cli.storage.runs import EMBEDDINGS_FILE, Run
from grape_cli.storage.schema import EXPORT_FORMAT_VERSION, ExportHeader
from grape_cli.storage.serialization import deserialize_grammar, serialize_grammar

# By whether the rows are symbols.
_TENSOR_NAMES = {False: "rule_embeddings", True: "token_embeddings"}


@dataclass(frozen=True)
class Embeddings:
    """One float32 row for each node of a grammar's graph: a rule or, with `tokens`, a symbol."""

    vectors: np.ndarray
    grammar: Grammar
    # How often training used each row.
    counts: Sequence[int]
    settings: Mapping[str, Any]
    tokens: bool = False
    # Whether `mask_private_values` has been applied.
    values_masked: bool = False

    @cached_property
    def graph(self) -> RelationGraph:
        return RelationGraph(self.grammar, self.tokens)

    @property
    def labels(self) -> list[str]:
        return self.graph.labels

    def mask_private_values(self, private_rule_ids: Collection[int] | None = None) -> "Embeddings":
        """Replace these rules' values by `<masked ID>`, which no literal equals. Row ids stay.

        Run formats 1 to 3 did not record the private rules. For them, pass None to mask the
        values that training used at most once.
        """
        if self.values_masked or self.tokens:
            return self
        if private_rule_ids is None:
            private_rule_ids = [row for row, count in enumerate(self.counts) if count <= 1]
        rules = list(self.grammar.rules)
        for rule_id in private_rule_ids:
            if (lhs := rules[rule_id].lhs) in self.grammar.terminals:
                rules[rule_id] = Rule(lhs, (f"<masked {rule_id}>",))
        return replace(self, grammar=replace(self.grammar, rules=tuple(rules)), values_masked=True)

    def drop_value_rules(self) -> "Embeddings":
        """Lexical rules come last, so the other rows keep their ids."""
        grammar = self.grammar.without_values()
        row_count = len(RelationGraph(grammar, self.tokens))
        return replace(
            self, vectors=self.vectors[:row_count], grammar=grammar, counts=self.counts[:row_count]
        )

    def normalize(self) -> "Embeddings":
        """Scale each vector to length 1."""
        return replace(self, vectors=normalize_rows(self.vectors).astype(np.float32))

    def save(self, path: str | Path) -> None:
        settings = dict(self.settings)
        if settings.get("encoder"):
            settings["encoder"] = redact_absolute_path(settings["encoder"])
        header = ExportHeader(
            format_version=EXPORT_FORMAT_VERSION,
            labels=self.labels,
            counts=list(self.counts),
            grammar_hash=self.grammar.without_values().hash,
            settings=settings,
            grammar=serialize_grammar(self.grammar),
            values_masked=self.values_masked,
        )
        write_vector_file(Path(path), _TENSOR_NAMES[self.tokens], self.vectors, header.model_dump())

    @classmethod
    def load(cls, path: str | Path) -> "Embeddings":
        with read_vector_file(Path(path)) as (name, vectors, document):
            if name == PROGRAM_TENSOR_NAME:
                raise GrapeError(f"{path} has vectors of programs, but this needs those of rules")
            header = ExportHeader.model_validate(document)
            grammar, tokens = deserialize_grammar(header.grammar), name == _TENSOR_NAMES[True]
            embeddings = cls(
                vectors, grammar, header.counts, header.settings, tokens, header.values_masked
            )
            if name != _TENSOR_NAMES[tokens]:
                raise ValueError(f"{name!r} is not a float32 matrix of embeddings")
            has_equal_lengths = len(vectors) == len(header.counts) == len(header.labels)
            if header.labels != embeddings.labels or not has_equal_lengths:
                raise ValueError("its rows do not match its labels")
        return embeddings


def load_run_embeddings(run: Run) -> Embeddings:
    return Embeddings.load(run.path / EMBEDDINGS_FILE)
