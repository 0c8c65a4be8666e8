"""The interface that every language implements."""

from abc import ABC, abstractmethod

from grape_cli.core.files import decode_text
from grape_cli.grammar.derivation import Derivation, Tree, build_tree
from grape_cli.grammar.rules import Grammar


class Language(ABC):
    """Converts between programs and derivations of a grammar.

    The constructor takes only the grammar, so that a run can restore its language. Construction
    is cheap: parsers are built lazily. Instances can be pickled for worker processes.
    """

    # The key in `languages.LANGUAGE_FACTORIES`, which a run stores.
    kind: str
    # The suffixes of source files; empty if any suffix is accepted.
    suffixes: tuple[str, ...] = ()

    def __init__(self, grammar: Grammar) -> None:
        self.grammar = grammar

    @property
    def parser_id(self) -> str:
        """Identifies what `parse` depends on besides the grammar's hash, for cache keys."""
        return ""

    def decode_source(self, data: bytes, origin: str) -> str:
        """Return the text of the source file `origin`, or raise `GrapeError`."""
        return decode_text(data, origin)

    @abstractmethod
    def parse(self, program: str) -> Derivation:
        """Raise `ParseError` for an invalid program, and `GrapeError` for an unusable grammar."""

    def check_prediction(self, program: str) -> None:
        """Raise `ParseError` unless `program` parses and meets the constraints beyond syntax."""
        self.parse(program)

    def rule_ids(self, program: str) -> list[int]:
        """Return the rule ids of `program`'s derivation, in order, without terminal values."""
        return [step for step in self.parse(program) if isinstance(step, int)]

    def parse_tree(self, program: str) -> Tree:
        """Return `[rule, child, ...]` in the source's rule names. A token is its text."""
        return build_tree(self.grammar, self.parse(program))

    def is_ambiguous(self, program: str) -> bool:
        """Return whether `parse` had to choose among several derivations of `program`."""
        return False

    @abstractmethod
    def render(self, derivation: Derivation) -> str:
        """Return the program text.

        If `derivation` is not a result of `parse`, this may raise `ParseError`, or return text
        that does not parse.
        """

    @abstractmethod
    def accepts_value(self, terminal: str, value: str) -> bool:
        """Return whether `value` is valid for the open terminal `terminal`."""

    @abstractmethod
    def tokenize(self, program: str) -> list[str]:
        """Return the tokens by which programs are compared, or raise `ParseError`."""
