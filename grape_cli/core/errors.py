"""The errors that a user can cause. Anything else is a bug and keeps its traceback."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class GrapeError(Exception):
    """Invalid input. The message gives the location and the cause."""


class ParseError(GrapeError):
    """A program is not in the language. `line` and `column` are 1-based, within the program."""

    def __init__(self, reason: str, line: int = 1, column: int = 1) -> None:
        super().__init__(reason, line, column)
        self.reason, self.line, self.column = reason, line, column

    def __str__(self) -> str:
        return f"line {self.line}, column {self.column}: {self.reason}"


class Interrupted(GrapeError):
    """Training saved its state and stopped, because of the signal `signal_number`."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def build_unknown_name_error(kind: str, name: str, known_names: Iterable[str]) -> GrapeError:
    """Suggest the closest of `known_names`, or list them if none is close to `name`."""
    names = list(known_names)
    if matches := difflib.get_close_matches(name, names, n=1):
        hint = f"Did you mean {matches[0]!r}?"
    else:
        hint = f"Choose from: {', '.join(names[:40])}{', ...' if len(names) > 40 else ''}."
    return GrapeError(f"unknown {kind} {name!r}. {hint}")


def import_extra(module_name: str, extra: str) -> ModuleType:
    """Import a module that an optional extra installs."""
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        raise GrapeError(
            f"this needs the '{extra}' extra ({module_name} is missing). "
            f"In grape's source directory, run: pip install '.[{extra}]'"
        ) from error


# The exceptions that deserializing JSON with an unexpected structure can raise.
DESERIALIZATION_ERRORS = (ValueError, KeyError, TypeError, AttributeError, IndexError)
