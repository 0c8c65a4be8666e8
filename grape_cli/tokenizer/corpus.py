"""Tokenizing a corpus into JSON Lines, in parallel and in constant memory."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from grape_cli.core.errors import GrapeError, ParseError
from grape_cli.core.files import open_atomic
from grape_cli.core.parallel import parallel_imap
from grape_cli.data.examples import Example
from grape_cli.data.parsing import format_parse_error
from grape_cli.data.readers.programs import READ_ERROR_KEY
from grape_cli.tokenizer.rule_tokenizer import RuleTokenizer

# Large enough to amortize sending a batch to a worker, and small enough to balance the workers.
_BATCH_CHARACTERS = 2**15


class CorpusCounts(NamedTuple):
    program_count: int
    id_count: int
    failure_count: int


class Failure(NamedTuple):
    origin: str
    message: str


class _EncodedBatch(NamedTuple):
    content: bytes
    program_count: int
    id_count: int
    failures: list[Failure]


def write_corpus_ids(
    tokenizer: RuleTokenizer,
    examples: Iterable[Example],
    path: Path,
    report_failure: Callable[[Failure], None],
) -> CorpusCounts:
    """Replace `path` atomically with a line for each program that parses, unless none does."""
    program_count = id_count = failure_count = 0
    with open_atomic(path) as file:
        for batch in parallel_imap(partial(_encode_batch, tokenizer), _batch_examples(examples)):
            file.write(batch.content)
            program_count += batch.program_count
            id_count += batch.id_count
            failure_count += len(batch.failures)
            for failure in batch.failures:
                report_failure(failure)
        if not program_count:
            raise GrapeError(f"no program parses, so {path} was not written")
    return CorpusCounts(program_count, id_count, failure_count)


def _batch_examples(examples: Iterable[Example]) -> Iterator[list[Example]]:
    batch, size = [], 0
    for example in examples:
        batch.append(example)
        if (size := size + len(example.program) + len(example.origin)) >= _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


@cache
def _format_ids(vocab_size: int) -> list[str]:
    """Looking up an id's text is faster than formatting it."""
    return list(map(str, range(vocab_size)))


def _encode_batch(tokenizer: RuleTokenizer, examples: list[Example]) -> _EncodedBatch:
    lines, id_count, failures = [], 0, []
    id_texts = _format_ids(tokenizer.vocab_size)
    for example in examples:
        try:
            if example.extra and READ_ERROR_KEY in example.extra:
                raise ParseError(str(example.extra[READ_ERROR_KEY]))
            ids = tokenizer.encode(example.program)
        except ParseError as error:
            failures.append(Failure(example.origin, format_parse_error(example, error)))
            continue
        numbers = ",".join([id_texts[token_id] for token_id in ids])
        lines.append(f'{{"origin": {json.dumps(example.origin)}, "ids": [{numbers}]}}\n')
        id_count += len(ids)
    return _EncodedBatch("".join(lines).encode(), len(lines), id_count, failures)
