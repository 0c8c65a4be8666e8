"""A terminal's regular expression as a deterministic automaton over characters, built lazily.

It accepts a superset of the pattern's matches: anchors and lookbehinds of several characters are
ignored, a backreference matches whatever its group can, and a recursive call matches any text.
"""

import heapq
import sys
from array import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import count

import regex

from grape_cli.grammar.patterns import REGEX_TOKEN

_TOKEN_PATTERN = regex.compile(
    r"(?P<call>\(\?(?:R|[+-]?\d+|(?:&|P>)\w+)\))|(?P<definitions>\(\?\(DEFINE\))|"
    + REGEX_TOKEN.pattern
)
_FLAGS = {"i": regex.IGNORECASE, "s": regex.DOTALL, "a": regex.ASCII, "x": regex.VERBOSE}
_SURROGATE_PROPERTY = r"\p{Cs}"
# These follow the interpreter's Unicode version, which can differ from that of `regex`.
_INTERPRETER_PROPERTIES: dict[str, Callable[[str], bool]] = {
    r"\p{XID_Start}": str.isidentifier,
    r"\p{XID_Continue}": lambda character: f"a{character}".isidentifier(),
}
# The first code point whose UTF-8 encoding has 1, 2, 3 and 4 bytes, and the end of the last range.
UTF8_BOUNDARIES = (0, 0x80, 0x800, 0x10000, sys.maxunicode + 1)
_MAX_SEARCHED_STATES = 20_000
UNREACHABLE = 10**9

# The pattern of one character, and its flags.
type Atom = tuple[str, int]


@dataclass(eq=False)
class _Group:
    alternatives: list[tuple] = field(default_factory=list)
    # "=", "!", "<=" or "<!" for a lookaround.
    assertion: str = ""


@dataclass(eq=False)
class _Repeat:
    item: "Atom | _Group | _Repeat"
    min_count: int
    max_count: int | None
    is_lazy: bool = False


# The items that remain to be matched, where an integer is the iteration count of the next item,
# and the undecided lookaheads: whether each is positive, and its threads.
type _Thread = tuple[tuple, frozenset[tuple[bool, tuple[_Thread, ...]]]]


@dataclass(eq=False)
class PatternState:
    threads: tuple[_Thread, ...]
    is_accepting: bool
    # By character class.
    successors: "list[PatternState] | None" = None
    distance: int | None = None


class PatternAutomaton:
    def __init__(self, pattern: str, ignore_case: bool = False) -> None:
        self._atoms: set[Atom] = set()
        self._captures: dict[str, _Group] = {}
        self._capture_numbers = count(1)
        self.has_lazy_repeat = self.has_reference = False
        root = self._parse_group(_TOKEN_PATTERN.finditer(pattern), regex.I if ignore_case else 0)
        # Interval `i` has the code points from `boundaries[i]` up to `boundaries[i + 1]`. A class
        # is a set of intervals that match the same atoms and have the same encoded length.
        toggled_atoms: dict[int, set[Atom]] = {x: set() for x in UTF8_BOUNDARIES}
        for atom in self._atoms:
            for boundary in _find_boundaries(*atom):
                toggled_atoms.setdefault(boundary, set()).symmetric_difference_update([atom])
        self.boundaries = sorted(toggled_atoms)
        class_ids: dict[tuple[frozenset[Atom], int], int] = {}
        self.interval_classes: list[int] = []
        atoms: frozenset[Atom] = frozenset()
        byte_count = 0
        for boundary in self.boundaries[:-1]:
            atoms ^= toggled_atoms[boundary]
            byte_count += boundary in UTF8_BOUNDARIES
            self.interval_classes.append(class_ids.setdefault((atoms, byte_count), len(class_ids)))
        self._classes = list(class_ids)
        self._states: dict[tuple[_Thread, ...], PatternState] = {}
        self.start = self._get_state(_close_threads([((root,), frozenset())], None))

    def _parse_group(self, tokens: Iterator[regex.Match], flags: int) -> _Group:
        alternatives: list[list] = [[]]
        for token in tokens:
            text, items = token[0], alternatives[-1]
            if text == ")":
                break
            if text == "|":
                alternatives.append([])
            elif flags & regex.VERBOSE and (text.isspace() or text == "#"):
                if text == "#":
                    next((x for x in tokens if x[0] == "\n"), None)
            elif token["definitions"]:
                self._parse_group(tokens, flags)
            elif token["group_start"]:
                number = next(self._capture_numbers) if text == "(" or token["name"] else 0
                group = self._parse_group(tokens, _apply_flags(flags, text))
                group.assertion = (token["lookaround"] or "").removeprefix("?")
                self._captures[str(number)] = self._captures[token["name"]] = group
                items.append(group)
            elif token["quantifier"] and items:
                min_count = int(token["min"] or text[0] == "+")
                is_unbounded = text[0] in "*+" or (token["comma"] and not token["max"])
                max_count = (
                    None if is_unbounded else int(token["max"] or min_count or text[0] == "?")
                )
                is_lazy = len(text) > 1 and text[-1] == "?"
                self.has_lazy_repeat |= is_lazy
                items[-1] = _Repeat(items[-1], min_count, max_count, is_lazy)
            elif token["backreference"] or token["call"]:
                self.has_reference = True
                self._atoms.add(any_character := (".", regex.DOTALL))
                capture = token["target"] and self._captures.get(token["target"])
                items.append(capture or _Repeat(any_character, 0, None))
            elif token["zero_width"]:
                flags = _apply_flags(flags, text)
                items.append(_Group([()]))
            else:
                self._atoms.add((text, flags))
                items.append((text, flags))
        return _Group(list(map(tuple, alternatives)))

    def _get_state(self, threads: tuple[_Thread, ...]) -> PatternState:
        if self.has_lazy_repeat and not self.has_reference and _MATCH in threads:
            # The first match ends the token, so threads of lower priority are dropped.
            threads = threads[: threads.index(_MATCH) + 1]
        if threads not in self._states:
            self._states[threads] = PatternState(threads, any(not items for items, _ in threads))
        return self._states[threads]

    def get_successors(self, state: PatternState) -> list[PatternState]:
        if state.successors is None:
            state.successors = [
                self._get_state(_step_threads(state.threads, atoms)) for atoms, _ in self._classes
            ]
        return state.successors

    def get_distance(self, source: PatternState) -> int:
        """Return the minimum number of bytes from `source` to an accepting state."""
        if source.distance is None:
            source.distance = UNREACHABLE
            queue, order = [(0, 0, source)], count(1)
            visited: set[PatternState] = set()
            while queue and len(visited) < _MAX_SEARCHED_STATES:
                distance, _, state = heapq.heappop(queue)
                if state.is_accepting:
                    source.distance = distance
                    break
                if state.threads and state not in visited:
                    visited.add(state)
                    successors = zip(self.get_successors(state), self._classes, strict=True)
                    for successor, (_, byte_count) in successors:
                        heapq.heappush(queue, (distance + byte_count, next(order), successor))
        return source.distance


_MATCH: _Thread = ((), frozenset())


def _step_threads(threads: tuple[_Thread, ...], atoms: frozenset[Atom]) -> tuple[_Thread, ...]:
    """Consume a character that matches `atoms`."""
    advanced_threads = [
        (items[1:], frozenset((sign, _step_threads(inner, atoms)) for sign, inner in lookaheads))
        for items, lookaheads in threads
        if items and items[0] in atoms
    ]
    return _close_threads(advanced_threads, atoms)


def _close_threads(threads: list[_Thread], previous: frozenset[Atom] | None) -> tuple[_Thread, ...]:
    """Expand `threads`, in order of priority, until each is at an atom or at the pattern's end.

    `previous` has the atoms that the previous character matches; None at the value's start.
    """
    stack, visited, closure = threads[::-1], set(), []
    while stack:
        items, lookaheads = stack.pop()
        if any(_MATCH in inner if not sign else not inner for sign, inner in lookaheads):
            continue
        lookaheads = frozenset(x for x in lookaheads if x[1] and _MATCH not in x[1])
        if (thread := (items, lookaheads)) in visited:
            continue
        visited.add(thread)
        iteration, items = (items[0], items[1:]) if items and type(items[0]) is int else (0, items)
        branches = [rest := items[1:]]
        match items[0] if items else None:
            case _Repeat(item, min_count, max_count, is_lazy) as repeat:
                branches *= iteration >= min_count
                if iteration != max_count:
                    limit = min_count if max_count is None else max_count
                    branches.insert(is_lazy, (item, min(iteration + 1, limit), repeat, *rest))
            case _Group(alternatives, ""):
                branches = [(*alternative, *rest) for alternative in alternatives]
            case _Group(alternatives, "=" | "!" as assertion):
                inner = _close_threads([(x, frozenset()) for x in alternatives], previous)
                lookaheads |= {(assertion == "=", inner)}
            case _Group([(tuple() as atom,)], assertion) if previous is not None:
                branches *= (atom in previous) == (assertion == "<=")
            case _Group():
                pass
            case _:
                closure.append(thread)
                continue
        stack += [(branch, lookaheads) for branch in reversed(branches)]
    return tuple(closure)


def _apply_flags(flags: int, token: str) -> int:
    if match := regex.fullmatch(r"\(\?([a-zA-Z01]*)-?([a-z]*)[:)]", token):
        enabled, disabled = (sum(_FLAGS.get(x, 0) for x in set(names)) for names in match.groups())
        return (flags | enabled) & ~disabled
    return flags


@cache
def _build_alphabet() -> str:
    return array("I", range(sys.maxunicode + 1)).tobytes().decode("utf-32", "surrogatepass")


@cache
def _find_boundaries(pattern: str, flags: int) -> list[int]:
    """Return the start and the end of each range of code points that `pattern` matches.

    Surrogates are not text, so only their own property matches them.
    """
    if pattern == _SURROGATE_PROPERTY:
        return [0xD800, 0xE000]
    if not flags & regex.IGNORECASE and regex.fullmatch(r"[^.]|\\\W", pattern):
        return [ord(pattern[-1]), ord(pattern[-1]) + 1]
    if predicate := _INTERPRETER_PROPERTIES.get(pattern):
        matches = list(regex.finditer(b"\1+", bytes(map(predicate, _build_alphabet()))))
    else:
        # Case folding is slow, and maps an ASCII character only to code points below U+2200.
        is_ascii = pattern.isascii() and not regex.search(r"^\.|\^|\\[a-zA-Z]|\[:", pattern)
        ranges = [(0, 0x2200)] if is_ascii else [(0, 0xD800), (0xE000, sys.maxunicode + 1)]
        find_runs = regex.compile(f"(?:{pattern})+", flags).finditer
        matches = [match for x in ranges for match in find_runs(_build_alphabet(), *x)]
    return [boundary for match in matches for boundary in match.span()]
