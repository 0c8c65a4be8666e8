"""The input and output of `grape predict`."""

import io
import sys
from collections.abc import Callable
from pathlib import Path
from typing import cast

import torch

from grape_cli.cli.output import print_json, print_message, print_text
from grape_cli.cli.streams import read_line_batches
from grape_cli.core.errors import GrapeError
from grape_cli.core.files import decode_text, read_text
from grape_cli.core.formatting import escape_control_characters
from grape_cli.data.examples import Example
from grape_cli.inference.answers import Answer, AnswerOptions, ScoredPrediction, find_text_error
from grape_cli.inference.model import Model
from grape_cli.languages.methods.extraction import MAX_SOURCE_BYTES

# With fewer lines, synchronizing threads takes longer than the operations that they share.
_MIN_THREADED_LINES = 8


def answer_standard_input(
    model: Model, options: AnswerOptions, print_answer: Callable[[Example, Answer], None]
) -> None:
    """A line that cannot be read gets an abstention. It is an error only if all lines do."""
    line_count = error_count = 0
    thread_count = torch.get_num_threads()
    for lines in read_line_batches(cast(io.BufferedIOBase, sys.stdin.buffer)):
        torch.set_num_threads(thread_count if len(lines) >= _MIN_THREADED_LINES else 1)
        examples = [
            Example(line.text, "", f"line {number}")
            for number, line in enumerate(lines, line_count + 1)
        ]
        errors = [
            line.error or find_text_error(model.task.spec, example)
            for line, example in zip(lines, examples, strict=True)
        ]
        readable = [x for x, error in zip(examples, errors, strict=True) if not error]
        answers = iter(model.answer_examples(readable, options))
        for example, error in zip(examples, errors, strict=True):
            print_answer(example, Answer(None, 0.0, error, []) if error else next(answers))
        sys.stdout.flush()
        line_count, error_count = line_count + len(lines), error_count + len(lines) - len(readable)
    torch.set_num_threads(thread_count)
    if line_count == error_count > 0:
        raise GrapeError("no line of standard input could be read")


def print_answer_json(example: Example, answer: Answer) -> None:
    if answer.program is None:
        row = {"text": example.text, "program": None, "log_prob": None, "rank": 1}
        print_json(row | {"confidence": answer.confidence, "reason": answer.reason})
    else:
        _print_candidates(example.text, answer.candidates, reason=answer.reason)


def print_answer_text(example: Example, answer: Answer, top: int) -> None:
    """With `top` above 1, an empty line ends each text's candidates."""
    if answer.reason:
        outcome = "no answer" if answer.program is None else "unreliable"
        reason = answer.reason.removeprefix(f"{example.origin}: ")
        print_message(f"{example.origin}: {outcome}: {reason}")
    for x in [] if answer.program is None else answer.candidates:
        output = escape_control_characters(x.program) if sys.stdout.isatty() else x.program
        label = f"confidence {x.confidence:.2f}  log-probability {x.log_prob:6.2f}  "
        print(label + output if top > 1 else output)
    if top > 1 or answer.program is None:
        print()


def _print_candidates(
    text: str, candidates: list[ScoredPrediction], **extra_fields: str | None
) -> None:
    for rank, x in enumerate(candidates, 1):
        row = {"text": text, "program": x.program, "log_prob": x.log_prob, "rank": rank}
        print_json(row | {"confidence": x.confidence} | extra_fields)


def print_method_names(
    model: Model, paths: list[str], top: int, beam_width: int | None, as_json: bool
) -> None:
    sources = [(path, read_text(Path(path), MAX_SOURCE_BYTES)) for path in paths]
    for path, source in sources or [("<stdin>", decode_text(sys.stdin.buffer.read(), "<stdin>"))]:
        suggestions = model.name_methods(source, path, top, beam_width)
        if not suggestions:
            print_message(f"{path} has no method with a body.")
        for origin, name, candidates in suggestions:
            if as_json:
                _print_candidates(origin, candidates, name=name)
            else:
                names = (
                    f"{x} (log-probability {log_prob:.2f})" if top > 1 else x
                    for x, log_prob in candidates
                )
                print_text(f"{origin}: {name} -> {', '.join(names)}")
