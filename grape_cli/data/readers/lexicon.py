"""A user's lexicon: synonyms of a grammar's literals and values, in any format that pairs have."""

from collections.abc import Sequence
from pathlib import Path

from grape_cli.core.errors import GrapeError
from grape_cli.core.tokenization import split_words
from grape_cli.data.examples import Example
from grape_cli.data.readers.pairs import read_pairs

LEXICON_FIELDS = ("text", "value")
MAX_LEXICON_SIZE, MAX_SYNONYM_WORDS = 20_000, 24


def read_lexicon(paths: Sequence[Path]) -> list[Example]:
    """Return each entry as an example whose program is the value."""
    entries = [entry for path in paths for entry in read_pairs(path, LEXICON_FIELDS)]
    if len(entries) > MAX_LEXICON_SIZE:
        raise GrapeError(
            f"{paths[-1]}: the lexicon has {len(entries):,} entries, "
            f"above the limit of {MAX_LEXICON_SIZE:,}"
        )
    for entry in entries:
        if not entry.text or not entry.program.strip():
            raise GrapeError(f"{entry.origin}: a lexicon entry needs both a text and a value")
        if len(split_words(entry.text)) > MAX_SYNONYM_WORDS:
            raise GrapeError(
                f"{entry.origin}: the text is above the limit of {MAX_SYNONYM_WORDS} words"
            )
    return [entry._replace(program=entry.program.strip()) for entry in entries]
