"""The user's own metric and validator. They come from the caller, and never from a stored run."""

import importlib
import inspect
import logging
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from grape_cli.core.errors import GrapeError

# A callable, or "module:function", for which the working directory is on the import path.
FunctionReference = str | Callable[..., Any]

_logger = logging.getLogger("grape")


@dataclass
class UserFunction:
    """An exception counts as the result False, since running a wrong program often raises one."""

    name: str
    function: Callable[..., Any]
    # Whether what it prints goes to standard error, so as not to mix with a command's results.
    redirects_output: bool = False
    # Only the first exception of each type is logged.
    error_types: set[type] = field(default_factory=set)

    def __call__(self, *programs: str) -> Any:
        try:
            with redirect_stdout(sys.stderr if self.redirects_output else sys.stdout):
                return self.function(*programs)
        except Exception as error:
            if type(error) not in self.error_types:
                self.error_types.add(type(error))
                _logger.warning(
                    f"{self.name} raised {_describe_error(error)} for {programs[0]!r:.200}. "
                    "An exception counts as False."
                )
            return False


def load_validator(reference: FunctionReference | None) -> UserFunction | None:
    return None if reference is None else load_function(reference, "--validator", ["program"])


def load_function(reference: FunctionReference, option: str, parameters: list[str]) -> UserFunction:
    """Check that the function can be called with `parameters`, as positional arguments."""
    function = _resolve_reference(reference, option)
    try:
        with suppress(ValueError):  # Some built-in functions have no signature.
            inspect.signature(function.function).bind(*parameters)
    except TypeError as error:
        raise GrapeError(
            f"{option} {function.name}: expected a function of ({', '.join(parameters)}): {error}"
        ) from None
    return function


def _resolve_reference(reference: FunctionReference, option: str) -> UserFunction:
    if callable(reference):
        return UserFunction(getattr(reference, "__name__", type(reference).__name__), reference)
    module_name, _, attribute_path = str(reference).partition(":")
    if not (module_name and attribute_path):
        raise GrapeError(
            f"{option} takes module:function, such as checks:is_valid, not {reference!r}"
        )
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    importlib.invalidate_caches()
    try:
        with redirect_stdout(sys.stderr):
            module = importlib.import_module(module_name.removesuffix(".py"))
        function: Any = reduce(getattr, attribute_path.split("."), module)
    except Exception as error:
        raise GrapeError(f"{option} {reference}: {_describe_error(error)}") from error
    return UserFunction(reference, function, redirects_output=True)


def _describe_error(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
