"""How the training texts write their values: number notations, escapes, endings and punctuation."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from grape_cli.core.sampling import sample_by_stride
from grape_cli.core.tokenization import measure_common_prefix
from grape_cli.features.numbers import NOTATIONS, find_numbers, list_number_parts, parse_value
from grape_cli.features.text import Text
from grape_cli.grammar.derivation import Derivation, walk_derivation
from grape_cli.languages import Language

Pairs = Sequence[tuple[Text, Derivation]]
FINAL_MARKS = frozenset(".!?…,;。！？，؟।")
QUOTES = "\"'`"
EscapeStyle = Literal["verbatim", "doubled", "backslash"]
ESCAPE_STYLES: dict[EscapeStyle, Callable[[str, str], str]] = {
    "verbatim": lambda content, quote: content,
    "doubled": lambda content, quote: content.replace(quote, 2 * quote),
    "backslash": lambda content, quote: re.sub(rf"[\\{quote}]", r"\\\g<0>", content),
}
SAMPLE_SIZE = 4000
# An inflection removes and adds at most this many characters, and is seen with this many stems.
_MAX_REMOVED_LENGTH, _MAX_ADDED_LENGTH, _MIN_STEM_COUNT = 4, 2, 2
# A final mark may end any value if it ends training values after this many words that occur once.
_MIN_MARKED_WORD_COUNT = 3


@dataclass(frozen=True)
class TextConventions:
    # The members of `NOTATIONS` that make one word of a number. None if no value is a number.
    number_notations: list[str] | None = None
    # The notations whose parts the training programs use separately, as in `NUMBER "," NUMBER`.
    split_notations: list[str] = field(default_factory=list)
    has_decimal_comma: bool = False
    # In order of preference.
    escape_styles: list[EscapeStyle] = field(default_factory=lambda: [*ESCAPE_STYLES])
    # From an inflected word's ending in the text to its ending in the value.
    inflections: dict[str, str] = field(default_factory=dict)
    # Final punctuation is dropped unless the text ends in one of these, such as "?" or "inc.".
    significant_endings: list[str] = field(default_factory=list)
    # The remaining fields are those of `correction.count_words`.
    bigram_counts: dict[str, dict[str, int]] = field(default_factory=dict)
    value_word_counts: dict[str, int] = field(default_factory=dict)
    # By terminal: the fraction of its training values that their texts contain.
    copy_rates: dict[str, float] = field(default_factory=dict)


def merge_conventions(new: TextConventions, base: TextConventions) -> TextConventions:
    """Extend `new` with what the run that it starts from had learned."""
    bigram_counts = {
        token: base.bigram_counts.get(token, {}) | new.bigram_counts.get(token, {})
        for token in base.bigram_counts | new.bigram_counts
    }
    copy_rates = {x: min(rate, base.copy_rates.get(x, 1)) for x, rate in new.copy_rates.items()}
    return replace(
        new,
        inflections=base.inflections | new.inflections,
        bigram_counts=bigram_counts,
        value_word_counts=base.value_word_counts | new.value_word_counts,
        copy_rates=base.copy_rates | copy_rates,
    )


def list_values(language: Language, derivation: Derivation) -> list[tuple[str, str]]:
    """Return each distinct terminal and value, in order."""
    steps = walk_derivation(language.grammar, derivation)
    return list(dict.fromkeys((symbol, x) for x, symbol, _ in steps if isinstance(x, str)))


def select_strings(derivation: Derivation) -> list[str]:
    return [step for step in derivation if isinstance(step, str)]


def fit_conventions(language: Language, pairs: Pairs) -> TextConventions:
    """Fit the fields that tokenization and copying need."""
    pairs = sample_by_stride(pairs, SAMPLE_SIZE)
    notations, split_notations, has_decimal_comma = _fit_number_notations(language, pairs)
    return TextConventions(
        number_notations=notations,
        split_notations=split_notations,
        has_decimal_comma=has_decimal_comma,
        escape_styles=_rank_escape_styles(language, pairs),
        inflections=_fit_inflections(pairs),
        significant_endings=_find_significant_endings(pairs),
    )


def _fit_number_notations(
    language: Language, pairs: Pairs
) -> tuple[list[str] | None, list[str], bool]:
    terminals = language.grammar.terminals
    # A number that each numeric terminal accepts.
    samples = {
        terminal: sample
        for terminal in terminals
        for sample in ("1.25", "1.5", "12")
        if language.accepts_value(terminal, sample) and not language.accepts_value(terminal, "a1")
    }
    # Votes for reading a notation as one number, and for a comma as the decimal separator.
    votes, comma_votes = Counter[str](), 0
    for text, derivation in pairs:
        numbers = set()
        for terminal, value in list_values(language, derivation):
            if (number := parse_value(value)) is not None:
                numbers.add(number)
                samples.setdefault(terminal, value)
        if numbers and re.search(r"\d[.,]\d", text.raw):
            for has_comma, vote in (True, 1), (False, -1):
                found = find_numbers(text.raw, has_decimal_comma=has_comma)
                comma_votes += vote * sum(x.value in numbers for x in found)
        for found_number in find_numbers(text.raw):
            source = text.raw[found_number.start : found_number.end]
            is_whole = any(source in value for value in select_strings(derivation))
            if is_whole or found_number.value in numbers:
                votes.update(found_number.notations)
                # A unit that the value omits is a word of its own, which may select a rule.
                votes["unit"] -= 2 * ("unit" in found_number.notations and not is_whole)
            elif -found_number.value in numbers:
                votes.subtract(found_number.notations & {"sign", "sign_word"})
            elif numbers & list_number_parts(source):
                votes.subtract(found_number.notations - {"sign", "sign_word"})
    split_notations = {notation for notation, count in votes.items() if count < 0}
    notations = NOTATIONS - split_notations
    if not any(
        language.accepts_value(terminal, re.sub(r"-?(?=[\d.])", "-", sample, count=1))
        for terminal, sample in samples.items()
    ):
        notations -= {"sign", "sign_word"}
    # In a grammar with subtraction, "x minus 3" has no negative number.
    if votes["sign_word"] <= 0 and any('"-"' in rule.rhs for rule in language.grammar.rules):
        notations -= {"sign_word"}
    return sorted(notations) if samples else None, sorted(split_notations), comma_votes > 0


def _rank_escape_styles(language: Language, pairs: Pairs) -> list[EscapeStyle]:
    """Rank by the training values, and then by whether the grammar has backslash escapes."""
    counts = Counter[str]()
    for text, derivation in pairs:
        for value in select_strings(derivation):
            if len(value) > 2 and (quote := value[-1]) in QUOTES:
                content = value.partition(quote)[2][:-1].lower()
                if quote in content or "\\" in content:
                    counts.update(
                        name
                        for name, escape in ESCAPE_STYLES.items()
                        if content in escape(text.raw.lower(), quote)
                    )
    # In such a grammar, a backslash that is copied verbatim changes the string's value.
    has_backslash_escapes = any(
        language.accepts_value(terminal, rf"{quote}a\{quote}b{quote}")
        and not language.accepts_value(terminal, f"{quote}a{quote}b{quote}")
        for terminal in language.grammar.terminals
        for quote in QUOTES
    )
    return sorted(
        ESCAPE_STYLES, key=lambda x: (-counts[x], not (has_backslash_escapes and x == "backslash"))
    )


def _fit_inflections(pairs: Pairs) -> dict[str, str]:
    stems = defaultdict[tuple[str, str], set[str]](set)
    for text, derivation in pairs:
        for value in set(select_strings(derivation)):
            if not text.find_candidate_spans(value):
                for stem, removed, added in _find_inflections(text, value):
                    stems[removed, added].add(stem)
    counts = {change: len(change_stems) for change, change_stems in stems.items()}
    if max(counts.values(), default=0) < _MIN_STEM_COUNT:
        return {}
    # For each ending the last entry wins. In text that inflects, one example shows a suffix.
    return {
        removed: added
        for removed, added in sorted(counts, key=lambda change: (counts[change], change))
        if counts[removed, added] >= _MIN_STEM_COUNT or not (added or removed.isascii())
    }


def _find_inflections(text: Text, value: str) -> Iterator[tuple[str, str, str]]:
    """Yield the stem that a word shares with the last word of `value`, and the two endings."""
    for last_word in re.findall(r"[^\W\d_]+", value.lower())[-1:]:
        for word in filter(str.isalpha, text.lowercase_words):
            stem = word[: measure_common_prefix(word, last_word)]
            removed, added = word[len(stem) :], last_word[len(stem) :]
            # A character of a syllabary, such as Hangul, can be a whole stem.
            min_length = 3 if added or stem != stem.upper() else 1
            is_short = 0 < len(removed) <= _MAX_REMOVED_LENGTH and len(added) <= _MAX_ADDED_LENGTH
            if len(stem) >= min_length and is_short:
                yield stem, removed, added


def count_final_marks(text: Text) -> int:
    """Count the punctuation marks that end `text`, unless it has nothing else."""
    is_mark = [word.text in FINAL_MARKS and not word.is_quoted for word in reversed(text.words)]
    return 0 if all(is_mark) else is_mark.index(False)


def find_marked_values(text: Text, derivation: Derivation) -> list[str]:
    """Return the values that end in the first of the marks that end `text`."""
    if not (mark_count := count_final_marks(text)):
        return []
    index = len(text.words) - mark_count
    return [
        value
        for value in select_strings(derivation)
        if value.rstrip(QUOTES)[-1:] in FINAL_MARKS
        and any(start <= index <= start + n for start, n in text.find_candidate_spans(value))
    ]


def _find_significant_endings(pairs: Pairs) -> list[str]:
    """A mark is significant if values end in it, or if it alone changes a text's program."""
    # By mark and then by the word before it.
    marked_values = defaultdict[str, dict[str, set[str]]](lambda: defaultdict(set))
    # The rules of the programs, by a text's words other than values, and then by its final mark.
    programs = defaultdict[tuple, dict[str, set[tuple]]](lambda: defaultdict(set))
    for text, derivation in pairs:
        words, mark_count = text.lowercase_words, count_final_marks(text)
        words, mark = (words[:-mark_count], words[-mark_count]) if mark_count else (words, "")
        for value in find_marked_values(text, derivation):
            marked_values[mark][words[-1]].add(value)
        values = set(re.findall(r"\w+", " ".join(select_strings(derivation)).lower()))
        template = tuple(word for word in words if word not in values), len(words)
        programs[template][mark].add(tuple(x for x in derivation if isinstance(x, int)))
    votes = Counter[str]()
    for by_mark in programs.values():
        for mark, rules in by_mark.items():
            if mark and (other_rules := by_mark.get("") or (mark != "." and by_mark.get("."))):
                votes[mark] += 1 if rules.isdisjoint(other_rules) else -1
    endings = {mark for mark, count in votes.items() if count > 0}
    for mark, by_word in marked_values.items():
        if sum(len(values) == 1 for values in by_word.values()) >= _MIN_MARKED_WORD_COUNT:
            endings.add(mark)
        # The last word of a single value may be private.
        endings.update(word + mark for word, values in by_word.items() if len(values) > 1)
    return sorted(endings)
