"""Checking a lexicon's entries against the grammar."""

import logging

from grape_cli.configs.settings import Settings
from grape_cli.core.errors import GrapeError
from grape_cli.data.examples import Split
from grape_cli.features.lexicon import resolve_lexicon_values
from grape_cli.features.rule_text import Synonym
from grape_cli.languages import Language

_logger = logging.getLogger("grape")


def select_synonyms(language: Language, lexicon: Split, settings: Settings) -> list[Synonym]:
    """Return the entries whose value the grammar can write, and report the others."""
    if lexicon and not settings.linking:
        raise GrapeError(
            "--lexicon needs a model that links words to rules. Train with --set linking=true."
        )
    resolved = resolve_lexicon_values(language, [entry.program for entry in lexicon])
    if unknown := [entry for entry in lexicon if entry.program not in resolved]:
        first = unknown[0]
        reason = f"{first.origin}: {first.program!r} is neither a literal nor a terminal's value"
        if len(unknown) == len(lexicon):
            raise GrapeError(f"{reason}, and neither is any other value of the lexicon")
        _logger.warning(
            f"{len(unknown):,} of {len(lexicon):,} lexicon entries are left out. {reason}."
        )
    synonyms = (
        Synonym(entry.text, entry.program) for entry in lexicon if entry.program in resolved
    )
    return list(dict.fromkeys(synonyms))
