from bisect import bisect_right
from itertools import product

import pytest
import regex

from grape_cli.tokenizer.patterns import PatternAutomaton

TEXTS = ["".join(x) for length in range(6) for x in product('abA"\\', repeat=length)]


def accepts_text(automaton, text):
    state = automaton.start
    for character in text:
        interval = bisect_right(automaton.boundaries, ord(character)) - 1
        state = automaton.get_successors(state)[automaton.interval_classes[interval]]
    return state.is_accepting


@pytest.mark.parametrize(
    "pattern",
    [
        *("a*b+", "(?:ab|a){2,3}", "a{2}b{,2}A{1,}", "a{0}b?", "(a*)*b", "(?i:a)b", "[^a]\\W"),
        *("(?!ab)[ab]+", "(?=a)\\w+", "(?:(?!ab).)*", "a(?!b)\\w?", "(?x) a b* # comment"),
        *('".*?"', r'".*?(?<!\\)(\\\\)*?"', "a+?b", "(?:a|b)(?<=a)b", r"\p{Lu}\x61"),
    ],
)
def test_automaton_accepts_the_texts_that_pattern_matches(pattern):
    automaton = PatternAutomaton(pattern)
    find_match = regex.match if automaton.has_lazy_repeat else regex.fullmatch
    expected = [x for x in TEXTS if (match := find_match(pattern, x)) and match[0] == x]
    assert [text for text in TEXTS if accepts_text(automaton, text)] == expected


@pytest.mark.parametrize("pattern", [r"([ab]).*?\1", r"(a(?1)?b)", r"\ba+$", "(?<!ab)a"])
def test_automaton_accepts_a_superset_for_unsupported_syntax(pattern):
    automaton = PatternAutomaton(pattern)
    matches = [text for text in TEXTS if regex.fullmatch(pattern, text)]
    assert matches and all(accepts_text(automaton, text) for text in matches)


def test_distance_counts_utf8_bytes():
    automaton = PatternAutomaton("é日|a{6}")
    assert automaton.get_distance(automaton.start) == 5
