"""Numbers as people write them, and the ways in which a program may spell their values."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from decimal import Context, Decimal, Inexact, localcontext
from functools import cache, lru_cache
from typing import NamedTuple

import regex

# The notations beyond plain digits. Each has another reading: `1,500` may be two coordinates.
NOTATIONS = frozenset(
    ("sign", "sign_word", "grouping", "exponent", "fraction", "multiplier", "unit", "words")
)
_SMALL_WORDS = """
    zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen
""".split()  # noqa: SIM905
_TENS_WORDS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
NUMBER_WORD_VALUES = {word: value for value, word in enumerate(_SMALL_WORDS)} | {
    word: 10 * tens for tens, word in enumerate(_TENS_WORDS, 2)
}
_SCALE_WORDS = {"trillion": 10**12, "billion": 10**9, "million": 10**6, "thousand": 10**3}
_SCALE_WORD = "|".join([*_SCALE_WORDS, "hundred"])
# A number word before one of these is part of an ordinal or fraction, which is not read.
_ORDINAL = "third|quarter|fourth|fifth|sixth|seventh|eighth|ninth|tenth"
_MULTIPLIERS = _SCALE_WORDS | {"hundred": 100, "dozen": 12, "k": 10**3, "m": 10**6, "bn": 10**9}
# A lower-case `m` is a metre or a minute as often as a million.
_AMBIGUOUS_UNITS = ("m", "mn", "mil", "b", "B")
_MAX_DIGIT_COUNT = 60
_EXACT_ARITHMETIC = Context(prec=10 * _MAX_DIGIT_COUNT, traps=[Inexact])
_PLAIN_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
# Full-width punctuation and the minus sign. Each maps to one character, so offsets are kept.
_ASCII_PUNCTUATION = str.maketrans("．，－−–＋／⁄", ".,---+//")


class Number(NamedTuple):
    start: int
    end: int
    value: Decimal
    # The members of `NOTATIONS` that it uses.
    notations: frozenset[str]


def _build_words_pattern() -> str:
    """Match a number in English words. A final `dozen` is left to the multiplier."""
    digit, first_word = "|".join(_SMALL_WORDS[1:10]), "|".join([*NUMBER_WORD_VALUES, "a", "half"])
    scales = "".join(rf"(?:(?:(?&below_1000)|a)[ ]{word}\b[ ]?)?" for word in _SCALE_WORDS)
    return rf"""(?i:(?=(?:{first_word})\b)
        (?(DEFINE)
          (?P<below_100>(?:(?:{"|".join(_TENS_WORDS)})(?:[ -](?:{digit}))?
            | {"|".join(_SMALL_WORDS)})\b)
          (?P<below_1000>(?:(?&below_100)|a)[ -]hundred\b(?:[ ](?:and[ ])?(?&below_100))?
            | (?&below_100)))
        (?: {scales}(?:(?:(?<=(?:{_SCALE_WORD})[ ])and[ ])?(?&below_1000))?(?<=[a-z])
            (?:[ ]point(?:[ ](?:zero|{digit})\b)+)?
            (?!-(?:{_ORDINAL}|first|second|half)\b | [ -](?:{_ORDINAL})s\b)
          | (?:half[ ])?a(?=[ ]dozen\b)
          | half[ ]a(?=[ ][mb]illion\b)))"""


@cache
def _compile_pattern(notations: frozenset[str], has_decimal_comma: bool) -> regex.Pattern:
    def enable(notation: str, pattern: str) -> str:
        return f"(?P<{notation}>{pattern if notation in notations else '(?!)'})"

    point, separator = (",", r"\.") if has_decimal_comma else (r"\.", ",")
    digits = rf"\d{{1,{_MAX_DIGIT_COUNT}}}"
    groups = rf"(?!0)\d{{1,3}}(?:,\d\d)*(?:[{separator}'’_\xa0\u202f\u2009]\d{{3}}){{1,12}}"
    signs = enable("sign", r"(?<![^\s(\[=:,<>])[-+]\p{Sc}?")
    signs += "|" + enable("sign_word", r"(?<!\d[ ])(?i:minus|negative)[ ]")
    fraction = enable("fraction", r"(?:\d{1,9}[ ])?\d{1,2}/[1-9]\d?|(?:\d{1,9}[ ]?)?[¼-¾⅐-⅞]")
    # A whole number in words has read its own scale words.
    scale = rf"(?<=\d|half(?:[ ]a)?|point(?:[ ]\w+){{1,9}})(?:[ ]hundred)?[ ](?:{_SCALE_WORD})"
    multiplier = enable("multiplier", rf"(?<=\d)(?:[kKM]|bn)|(?i:{scale}|[ ]dozen)")
    return regex.compile(
        rf"""(?<![\p{{Latin}}\p{{Cyrillic}}\p{{Greek}}\d_]|\d[.,:/])(?:{signs})?
        (?: {fraction}
          | (?P<digits>(?:{enable("grouping", groups)}|{digits})(?:{point}{digits})?
              | (?<![^\s(\[=+\p{{Sc}}-])\.{digits})
            {enable("exponent", r"[eE][-+]?\d{1,2}")}?
          | {enable("words", _build_words_pattern())} )
        (?P<half>[ ](?i:and[ ]a[ ]half)\b)?
        (?:{multiplier}\b)?
        (?![.,:/]?\d|[ ](?i:{_SCALE_WORD})\b(?(words)|(?!)))
        (?:{enable("unit", r"\p{Latin}++")}(?![\d_])|(?!\p{{Latin}}*[\d_]))""",
        regex.VERBOSE,
    )


def find_numbers(
    text: str, notations: frozenset[str] = NOTATIONS, has_decimal_comma: bool = False
) -> Iterator[Number]:
    """Yield the numbers of `text`. Digits in a date, time, version or identifier are not one."""
    pattern = _compile_pattern(notations, has_decimal_comma)
    for match in pattern.finditer(text.translate(_ASCII_PUNCTUATION)):
        if not match[0] or match["unit"] in _AMBIGUOUS_UNITS:
            continue
        try:
            with localcontext(_EXACT_ARITHMETIC):
                value = _evaluate_match(match, has_decimal_comma)
        except Inexact:  # such as 1/3
            continue
        yield Number(match.start(), match.end(), value, frozenset(x for x in NOTATIONS if match[x]))


def _evaluate_match(match: regex.Match, has_decimal_comma: bool) -> Decimal:
    if match["words"]:
        value = _evaluate_words(match["words"].lower())
    elif match["fraction"]:
        fraction = "".join(
            x if x.isdecimal() else unicodedata.normalize("NFKC", x if x in " /" else f" {x}")
            for x in match["fraction"]
        )
        *whole, numerator, denominator = map(Decimal, re.findall(r"\d+", fraction))
        value = sum(whole) + numerator / denominator
    else:
        point = "," if has_decimal_comma and match["digits"][0] != "." else "."
        digits = re.sub(rf"[^\d{point}]", "", match["digits"]).replace(point, ".")
        value = Decimal(digits + (match["exponent"] or ""))
    if match["half"]:
        value += Decimal("0.5")
    for multiplier in (match["multiplier"] or "").lower().split():
        value = (value * _MULTIPLIERS[multiplier]).normalize()
    return -value if match["sign_word"] or (match["sign"] or "+")[0] == "-" else value


def _evaluate_words(phrase: str) -> Decimal:
    if phrase == "half a":
        return Decimal("0.5")
    integer_part, _, decimals = phrase.partition(" point ")
    total = group = 0
    for word in re.findall(r"\w+", integer_part):
        if word in _SCALE_WORDS:
            total, group = total + group * _SCALE_WORDS[word], 0
        elif word == "hundred":
            group *= 100
        elif word != "and":
            group += 1 if word == "a" else NUMBER_WORD_VALUES[word]
    return Decimal(
        f"{total + group}.{''.join(str(NUMBER_WORD_VALUES[x]) for x in decimals.split())}"
    )


def list_number_parts(text: str) -> set[Decimal]:
    """Return the values that a misreading of the number `text` could take for the whole."""
    runs = re.findall(r"\d+", text) + re.findall(r"\d+\.\d+", text)
    words = (word for word in re.findall(r"[a-z]+", text.lower()) if word in NUMBER_WORD_VALUES)
    return {*map(Decimal, runs), *(Decimal(NUMBER_WORD_VALUES[word]) for word in words)}


@lru_cache(2**12)
def parse_value(value: str) -> Decimal | None:
    """Return the number that a terminal's `value` denotes, with or without quotation marks."""
    value = value.strip("\"'")
    if not _PLAIN_NUMBER.fullmatch(value):
        value = value.replace(",", "" if re.fullmatch(r"-?\d{1,3}(,\d{3})+", value) else ".")
    return Decimal(value) if _PLAIN_NUMBER.fullmatch(value) else None


def _format_decimals(value: Decimal, min_decimal_count: int) -> str:
    integer_part, _, decimals = f"{value:f}".partition(".")
    return f"{integer_part}.{decimals.rstrip('0').ljust(min_decimal_count, '0')}".rstrip(".")


# The spellings that training can choose for a terminal that accepts several.
NUMBER_FORMATS: dict[str, Callable[[Decimal], str]] = {
    "number": lambda value: f"{value:f}",
    "one_decimal": lambda value: _format_decimals(value, 1),
    "two_decimals": lambda value: _format_decimals(value, 2),
}


def list_number_spellings(value: Decimal) -> list[str]:
    """Return spellings of exactly `value`, the most common first."""
    return [*_spell_number(str(value))]


@lru_cache(2**12)
def _spell_number(digits: str) -> tuple[str, ...]:
    """The key is a string, because 1.0 and 1 are equal as decimals but are spelled differently."""
    value = Decimal(digits)
    spellings = [f"{value:f}", *(_format_decimals(value, count) for count in range(4))]
    spellings += [x.replace(".", ",") for x in spellings if "." in x]
    shortest = spellings[1]
    spellings += [re.sub(r"^(-?)0\.", r"\1.", shortest), f"{value:+f}", f"{value:,f}"]
    return tuple(dict.fromkeys([*spellings, *(shortest.zfill(width) for width in (2, 3, 4))]))
