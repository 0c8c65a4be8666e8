"""Random strings generated from a regular expression.

Anchors and lookarounds are ignored, so the caller must validate each result against the pattern.
"""

import random
import string
import sys
from collections.abc import Iterator
from functools import cache, lru_cache

import regex

REGEX_TOKEN = regex.compile(
    r"""(?xs)
      (?P<zero_width> \(\?\#[^)]*\) | \(\?[a-zA-Z01-]+\) | \\[AbBGKmMZz] | [$^] )
    | (?P<backreference> \\(?P<target>[1-9]) | \(\?P=(?P<target>\w+)\) | \\g<(?P<target>\w+)> )
    | (?P<group_start>
        \( (?: \?P?<(?P<name>\w+)> | (?P<lookaround>\?<?[=!]) | \?[a-zA-Z01-]*: | \?[>|] )? )
    | (?P<quantifier>
        (?: [*+?] | \{ (?=[\d,]) (?P<min>\d*) (?P<comma>,?) (?P<max>\d*) \} ) [?+]? )
    | (?P<delimiter> [|)] )
    | \[ \^? \]? (?: \[:\^?\w+:\] | \\. | [^\]] )* \]
    | \\ (?: [pPN]\{[^}]*\} | [pP]\w | x\w\w | u\w{4} | U\w{8} | 0[0-7]{0,2} | . )
    | .
    """
)
MAX_REPEAT_LENGTH = 10_000
MAX_EXTRA_REPEATS = 4


def sample_pattern(pattern: str, rng: random.Random) -> str:
    return _generate_text(_parse_pattern(pattern), rng, {})


@lru_cache(maxsize=4096)
def _parse_pattern(pattern: str) -> tuple:
    if regex.search(r"\(\?[a-z]*x[a-z]*[:)]", pattern):
        pattern = regex.sub(r"(?s)(\\.|\[(?:\\.|[^\]])*\])|\s+|#[^\n]*", r"\1", pattern)
    return _parse_group(REGEX_TOKEN.finditer(pattern), [], [])


def _parse_group(tokens: Iterator[regex.Match], names: list[str], numbers: list[str]) -> tuple:
    alternatives: list[list[tuple]] = [[]]
    for token in tokens:
        if token[0] == ")":
            break
        items = alternatives[-1]
        if token[0] == "|":
            alternatives.append([])
        elif token["group_start"]:
            capture_names = []
            if token[0] == "(" or token["name"]:
                numbers.append(str(len(numbers) + 1))
                capture_names = [numbers[-1], token["name"]]
            group = _parse_group(tokens, capture_names, numbers)
            items.append(("empty",) if token["lookaround"] else group)
        elif token["quantifier"] and items:
            min_count = int(token["min"] or token[0][0] == "+")
            max_count = min_count + MAX_EXTRA_REPEATS
            is_unbounded = token[0][0] in "*+" or (token["comma"] and not token["max"])
            if not is_unbounded:
                max_count = min(max_count, int(token["max"] or min_count + (token[0][0] == "?")))
            items[-1] = ("repeat", items[-1], min_count, max_count)
        elif token["backreference"]:
            items.append(("backreference", token["target"]))
        else:
            items.append(("empty",) if token["zero_width"] else ("character", token[0]))
    return "group", alternatives, names


def _generate_text(node: tuple, rng: random.Random, captures: dict[str, str]) -> str:
    text = ""
    match node:
        case "character", pattern:
            text = rng.choice(_list_characters(pattern) or [""])
        case "backreference", name:
            text = captures.get(name, "")
        case "repeat", item, min_count, max_count:
            count = rng.randint(min_count, max(min_count, max_count))
            for _ in range(min(count, MAX_REPEAT_LENGTH)):
                text += _generate_text(item, rng, captures)
                if len(text) > MAX_REPEAT_LENGTH or not text:
                    break
        case "group", alternatives, names:
            text = "".join(_generate_text(item, rng, captures) for item in rng.choice(alternatives))
            captures.update(dict.fromkeys(names, text))
    return text


@lru_cache(maxsize=4096)
def _list_characters(pattern: str) -> list[str]:
    """Return characters that a single-character `pattern` matches, preferring alphanumerics."""
    if len(pattern) == 1 and pattern != ".":
        return [pattern]
    find_matches = regex.compile(pattern).findall
    alphanumerics = 3 * string.ascii_lowercase + string.ascii_uppercase + string.digits
    for alphabet in (alphanumerics, string.punctuation, " ", "\n"):
        if matches := find_matches(alphabet):
            return matches
    matches = find_matches(_build_alphabet(0xFFFF)) or find_matches(_build_alphabet(sys.maxunicode))
    return matches[:64]


@cache
def _build_alphabet(max_code_point: int) -> str:
    return "".join(map(chr, (*range(0xD800), *range(0xE000, max_code_point + 1))))
