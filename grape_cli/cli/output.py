"""Results go to standard output; progress and warnings go to standard error."""

import json
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from grape_cli.core.formatting import escape_control_characters


def print_text(text: str) -> None:
    print(escape_control_characters(text))


def print_json(content: object) -> None:
    print(json.dumps(content))


def print_message(message: str) -> None:
    print(escape_control_characters(message), file=sys.stderr, flush=True)


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print_message(prefix + record.getMessage())


@contextmanager
def log_to_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("grape"), _StderrHandler()
    previous_level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
