"""`RuleTokenizer`: programs to ids and back."""

__lazy_modules__ = [
    "grape_cli.embeddings.table",
    "grape_cli.storage.checksums",
    "grape_cli.storage.discovery",
    "grape_cli.storage.schema",
    "grape_cli.storage.serialization",
    "grape_cli.tokenizer.automaton",
    "grape_cli.tokenizer.java_constraints",
    "grape_cli.tokenizer.python_constraints",
]

import json
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from grape_cli.core import limits
from grape_cli.core.errors import GrapeError, ParseError
from grape_cli.core.files import read_text, write_atomic
from grape_cli.embeddings.table import Embeddings, load_run_embeddings
from grape_cli.grammar.derivation import walk_derivation
from grape_cli.grammar.graph import RelationGraph
from grape_cli.grammar.rules import Grammar
from grape_cli.languages import Language, create_language, load_language, restore_language
from grape_cli.storage.checksums import encode_document, report_corruption, verify_document
from grape_cli.storage.discovery import find_run
from grape_cli.storage.schema import GrammarRecord, check_version
from grape_cli.storage.serialization import deserialize_grammar, serialize_grammar
from grape_cli.tokenizer.automaton import IdAutomaton
from grape_cli.tokenizer.constraints import Constraints, TreeSitterConstraints
from grape_cli.tokenizer.java_constraints import JavaConstraints
from grape_cli.tokenizer.python_constraints import PythonConstraints
from grape_cli.tokenizer.vocabulary import IdVocabulary, convert_to_list

TOKENIZER_FORMAT_VERSION = 1
# The file's name if `save` or `load` is given a directory.
TOKENIZER_FILE = "rule_tokenizer.json"


class RuleTokenizer:
    """Converts a program to the ids of its derivation's rules and values, and back."""

    def __init__(self, language: Language, grammar: Grammar | None = None) -> None:
        """`grammar` is the language's grammar, with any lexical rules for values."""
        self.language, self.grammar = language, grammar or language.grammar
        self.vocabulary = vocabulary = IdVocabulary(self.grammar)
        self.vocab_size = vocabulary.size
        self.bos_token_id, self.eos_token_id = vocabulary.bos_id, vocabulary.eos_id
        self.pad_token_id = vocabulary.pad_id

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.language, self.grammar)

    def __len__(self) -> int:
        return self.vocab_size

    @classmethod
    def from_grammar(
        cls, grammar: str | Path | Language, start: str | None = None, format: str | None = None
    ) -> "RuleTokenizer":
        """`grammar` is a built-in name, the path of a grammar file, or a `Language`."""
        if not isinstance(grammar, Language):
            return cls(load_language(grammar, start, format))
        if start or format:
            raise GrapeError("start and format apply to a grammar's name or path, not a Language")
        return cls(grammar)

    @classmethod
    def from_run(cls, directory: str | Path) -> "RuleTokenizer":
        """The rule ids are the rows of the run's export, whose masked values are spelled."""
        run = find_run(directory)
        grammar = _get_exported_grammar(load_run_embeddings(run), directory)
        return cls(restore_language(run.manifest.language, grammar.without_values()), grammar)

    @classmethod
    def from_export(cls, path: str | Path) -> "RuleTokenizer":
        grammar = _get_exported_grammar(Embeddings.load(path), path)
        return cls(create_language(grammar.without_values()), grammar)

    def save(self, path: str | Path) -> None:
        """Write a JSON file at `path`, or in `path` if that is a directory."""
        document = {
            "format_version": TOKENIZER_FORMAT_VERSION,
            "language": self.language.kind,
            "grammar": serialize_grammar(self.grammar).model_dump(),
        }
        write_atomic(_resolve_file(path), encode_document(document) + "\n")

    @classmethod
    def load(cls, path: str | Path) -> "RuleTokenizer":
        text = read_text(path := _resolve_file(path))
        with report_corruption(path, RecursionError, alternative=" or is not a saved tokenizer"):
            document = json.loads(text)
            check_version(path, document["format_version"], TOKENIZER_FORMAT_VERSION)
            document = verify_document(document)
            grammar = deserialize_grammar(GrammarRecord.model_validate(document["grammar"]))
            return cls(restore_language(document["language"], grammar.without_values()), grammar)

    def with_frequent_values(
        self, programs: Iterable[str], max_count: int = 2000, min_frequency: int = 2
    ) -> "RuleTokenizer":
        """Return a tokenizer with up to `max_count` more rules, for values in `programs`.

        A value's frequency is the number of programs that contain it. Existing rules keep their
        ids; the byte ids and the special ids follow the new rules.
        """
        if isinstance(programs, str):
            raise GrapeError("programs must be an iterable of programs, not one string")
        frequencies: Counter[tuple[str, str]] = Counter()
        for index, program in enumerate(programs):
            try:
                derivation = self.language.parse(program)
            except ParseError as error:
                reason = f"{error.reason} (in programs[{index}])"
                raise ParseError(reason, error.line, error.column) from None
            frequencies.update(
                {
                    (symbol, step)
                    for step, symbol, _ in walk_derivation(self.grammar, derivation)
                    if isinstance(step, str) and step not in self.vocabulary.value_ids[symbol]
                }
            )
        ranking = sorted((-y, x) for x, y in frequencies.items() if y >= min_frequency)
        values = (value for _, value in ranking[: max(max_count, 0)])
        return type(self)(self.language, self.grammar.with_values(values))

    @cached_property
    def graph(self) -> RelationGraph:
        """One node for each id, so that `Grape(graph)` can be a model's embedding."""
        return RelationGraph(self.vocabulary.build_id_grammar())

    @property
    def labels(self) -> list[str]:
        return self.graph.labels

    def encode(self, program: str, add_special_tokens: bool = False) -> list[int]:
        """Raise `ParseError` for an invalid program. The special tokens are bos and eos."""
        if len(program) > limits.MAX_PROGRAM_CHARACTERS:
            raise ParseError(
                f"longer than the limit of {limits.MAX_PROGRAM_CHARACTERS:,} characters"
            )
        ids = self.vocabulary.encode_derivation(self.language.parse(program))
        return [self.bos_token_id, *ids, self.eos_token_id] if add_special_tokens else ids

    def decode(self, ids: Iterable[int]) -> str:
        """Return the program after the last bos, or raise `GrapeError` if it is incomplete."""
        return self.language.render(self.vocabulary.decode_ids(convert_to_list(ids)))

    @cached_property
    def automaton(self) -> "IdAutomaton":
        dedicated_types = {
            "python": PythonConstraints,
            "java": JavaConstraints,
            "tree-sitter": TreeSitterConstraints,
        }
        constraints_type = dedicated_types.get(self.language.kind, Constraints)
        constraints = constraints_type(self.grammar.without_values())
        return IdAutomaton(self.language, self.vocabulary, constraints)

    def get_legal_ids(self, prefix: Iterable[int]) -> list[int]:
        """Return the sorted ids that may follow `prefix`, which may start with bos."""
        ids = convert_to_list(prefix)
        if (state := self.automaton.read_prefix(ids)) is None:
            return []
        if state[0] is None:
            return [self.eos_token_id] if self.is_valid_program(ids) else []
        return sorted(self.automaton.get_legal_ids(state))

    def is_valid_program(self, ids: Iterable[int]) -> bool:
        """Return whether `ids` decode to text that parses."""
        try:
            self.language.parse(self.decode(ids))
        except GrapeError:
            return False
        return True


def _get_exported_grammar(embeddings: "Embeddings", path: str | Path) -> Grammar:
    if embeddings.tokens:
        raise GrapeError(
            f"{path} has a vector for each symbol, not each rule, so it has no rule ids. "
            "Use a run that generates programs, or a grammar."
        )
    return embeddings.mask_private_values().grammar


def _resolve_file(path: str | Path) -> Path:
    return Path(path, TOKENIZER_FILE) if Path(path).is_dir() else Path(path)
