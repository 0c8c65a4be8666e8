"""Stems: word prefixes, through which a text's "morn" matches a rule's "morning:pd".

The stem ids of stored runs depend on these functions' results, so those must not change.
"""

import re
from functools import lru_cache

from grape_cli.core.tokenization import split_name
from grape_cli.grammar.rules import Grammar, Rule, decode_literal, is_literal

STEM_LENGTHS = (3, 4, 5)
# A rule's stems come from the first words of its literals only.
_MAX_RULE_WORDS = 8


def get_word_stems(word: str) -> list[str]:
    return list(dict.fromkeys(word.lower()[:length] for length in STEM_LENGTHS))


# The featurizer and each member of an ensemble call this for every rule.
@lru_cache(2**17)
def get_rule_stems(rule: Rule) -> list[str]:
    """Return the stems of a rule's literals. An operator counts as a word; a bracket does not."""
    literals = (decode_literal(symbol) for symbol in rule.rhs if is_literal(symbol))
    words = [
        word
        for text in literals
        for word in split_name(text) + re.findall(r"\d+", text) or [text.strip("(), ")]
        if word
    ]
    stems = (stem for word in words[:_MAX_RULE_WORDS] for stem in get_word_stems(word))
    return list(dict.fromkeys(stems))


def build_stem_ids(grammar: Grammar) -> dict[str, int]:
    """Id 0 is for a stem that occurs in no rule."""
    stems = dict.fromkeys(["", *(stem for rule in grammar.rules for stem in get_rule_stems(rule))])
    return {stem: index for index, stem in enumerate(stems)}
