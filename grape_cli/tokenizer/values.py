"""The ids that may continue a value which is spelled in bytes."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Container, Iterator
from functools import cached_property, lru_cache
from itertools import islice

from grape_cli.core.sampling import sample_by_stride
from grape_cli.tokenizer.patterns import (
    UNREACHABLE,
    UTF8_BOUNDARIES,
    PatternAutomaton,
    PatternState,
)
from grape_cli.tokenizer.vocabulary import UTF8_ERROR_HANDLER, IdVocabulary

# The language can reject a match of the pattern, such as a keyword. With this many spare bytes,
# a value is assumed to have an accepted extension. With fewer, one is searched for.
_SAFE_SLACK = 2
_MAX_COMPLETIONS = 100
# A terminal's shortest accepted value may be this much longer than its shortest match.
_MAX_EXTRA_BYTES = 8
# Each first byte, the first code point with that byte's bits, and the continuation byte count.
_LEAD_BYTES = [
    (prefix + bits, bits << 6 * continuation_count, continuation_count)
    for continuation_count, (prefix, count) in enumerate([(0, 128), (192, 32), (224, 16), (240, 5)])
    for bits in range(count)
]


class ByteState:
    """A state of `ValueConstraint`, possibly within a character."""

    def __init__(
        self, constraint: "ValueConstraint", state: PatternState, start: int, missing_count: int
    ) -> None:
        """`start` is the first code point that the `missing_count` next bytes can complete.

        It is -1 if all of these code points lead to `state`. Otherwise `state` precedes them.
        """
        self._constraint, self._key = constraint, (state, start, missing_count)
        self.is_accepting = state.is_accepting and not missing_count
        # The minimum number of bytes to an accepting state.
        self.distance = UNREACHABLE

    @cached_property
    def successors(self) -> dict[int, "ByteState"]:
        """By byte id, without the states from which no match is reachable."""
        state, start, missing_count = self._key
        constraint, offset = self._constraint, self._constraint.vocabulary.first_byte_id
        if start < 0 < missing_count:
            continuation_ids = range(offset + 0x80, offset + 0xC0)
            return dict.fromkeys(
                continuation_ids, constraint.get_uniform_state(state, missing_count - 1)
            )
        edges = _LEAD_BYTES
        if missing_count:
            shift = 6 * (missing_count - 1)
            edges = [(0x80 + x, start + (x << shift), missing_count - 1) for x in range(64)]
        successors = {}
        for byte, first, remaining_count in edges:
            # Each code point has one valid encoded length. `start` is 0 after 0xE0 and 0xF0.
            is_lead = not missing_count
            length = remaining_count + 1 if is_lead else missing_count + 1 if not start else 0
            min_code_point = UTF8_BOUNDARIES[length - 1] if length else 0
            successor = constraint.find_state(state, first, remaining_count, min_code_point)
            if successor:
                successors[offset + byte] = successor
        return successors

    @cached_property
    def id_groups(self) -> list[tuple["ByteState", list[int]]]:
        """The ids by successor. Whitespace is separate, because a lexer may skip it."""
        offset = self._constraint.vocabulary.first_byte_id
        groups: dict[tuple[ByteState, int], list[int]] = {}
        for token_id, successor in self.successors.items():
            is_space = chr(token_id - offset).isspace()
            groups.setdefault((successor, is_space and token_id), []).append(token_id)
        return [(successor, ids) for (successor, _), ids in groups.items()]

    @cached_property
    def max_distance(self) -> int:
        return max((successor.distance for successor in self.successors.values()), default=0)

    @cached_property
    def closing_groups(self) -> list[tuple["ByteState", list[int]]]:
        """The ids after which the value cannot be extended, such as a closing quote."""
        return [(state, [x]) for x, state in self.successors.items() if state.is_final]

    @cached_property
    def is_final(self) -> bool:
        if not self.is_accepting:
            return False
        automaton = self._constraint.automaton
        successors = automaton.get_successors(self._key[0])
        return all(automaton.get_distance(state) == UNREACHABLE for state in successors)

    @cached_property
    def legal_ids(self) -> tuple[frozenset[int], frozenset[int]]:
        """The successors' ids, without and with the id that ends the value."""
        byte_ids = frozenset(self.successors)
        return byte_ids, byte_ids | {self._constraint.vocabulary.value_end_id}


class ValueConstraint:
    """Restricts a value to valid UTF-8 that `automaton` and `accepts_value` both accept."""

    def __init__(
        self,
        automaton: PatternAutomaton,
        accepts_value: Callable[[str], bool],
        vocabulary: IdVocabulary,
        keyword_prefixes: Container[bytes],
    ) -> None:
        self.automaton, self.vocabulary = automaton, vocabulary
        self._keyword_prefixes = keyword_prefixes
        self._states: dict[tuple[PatternState, int], ByteState] = {}
        self.start = self.get_uniform_state(automaton.start, 0)
        self.accepts_bytes = lru_cache(2**14)(
            lambda data: accepts_value(data.decode(errors=UTF8_ERROR_HANDLER))
        )
        # The automaton cannot tell where such a pattern's first match ends.
        self._ends_at_first_match = automaton.has_lazy_repeat and automaton.has_reference

    def get_uniform_state(self, state: PatternState, missing_count: int) -> ByteState:
        """Return the state that any `missing_count` continuation bytes lead to `state` from."""
        if (key := (state, missing_count)) not in self._states:
            self._states[key] = ByteState(self, state, -1, missing_count)
            self._states[key].distance = self.automaton.get_distance(state) + missing_count
        return self._states[key]

    def find_state(
        self, source: PatternState, start: int, missing_count: int, min_code_point: int
    ) -> ByteState | None:
        """Return the state within a character, after `source`, or None if it cannot match."""
        automaton, end = self.automaton, start + 64**missing_count
        valid_range = max(start, min_code_point), min(end, UTF8_BOUNDARIES[-1])
        if valid_range[0] >= valid_range[1]:
            return None
        first_interval = bisect_right(automaton.boundaries, valid_range[0]) - 1
        last_interval = bisect_left(automaton.boundaries, valid_range[1])
        successors = automaton.get_successors(source)
        classes = set(automaton.interval_classes[first_interval:last_interval])
        targets = {successors[class_id] for class_id in classes}
        if (distance := min(map(automaton.get_distance, targets))) == UNREACHABLE:
            return None
        if len(targets) == 1 and valid_range == (start, end):
            return self.get_uniform_state(targets.pop(), missing_count)
        state = ByteState(self, source, start, missing_count)
        state.distance = distance + missing_count
        return state

    def compute_min_length(self) -> int:
        """Return the number of ids in the shortest accepted value, or `UNREACHABLE`."""
        if (distance := self.start.distance) < UNREACHABLE:
            for byte_count in range(distance, distance + _MAX_EXTRA_BYTES + 1):
                if self._has_completion(self.start, b"", byte_count):
                    return byte_count + 1
        return UNREACHABLE

    def get_legal_ids(self, state: ByteState, data: bytes, max_length: int) -> frozenset[int]:
        """Return the ids that may follow `data` if the value must end within `max_length` ids."""
        can_end = state.is_accepting and self.accepts_bytes(data)
        if can_end and self._ends_at_first_match:
            return frozenset([self.vocabulary.value_end_id])
        legal_ids = state.legal_ids[can_end]
        # The lexer may skip leading whitespace or a comment, and then rejects every extension.
        is_start = not data or data.isspace()
        if not data:
            groups = [(successor, [x]) for x, successor in state.successors.items()]
        elif is_start or max_length < state.max_distance + 2 + _SAFE_SLACK:
            groups = self._separate_keyword_ids(state, data)
        else:
            groups = state.closing_groups
        for successor, ids in groups:
            slack = min(max_length - 2 - successor.distance, _MAX_EXTRA_BYTES)
            is_safe = not is_start and slack >= _SAFE_SLACK and not successor.is_final
            if not is_safe and not self._has_completion(
                successor, self.append_byte(data, ids[0]), successor.distance + slack
            ):
                legal_ids = legal_ids.difference(ids)
        return legal_ids

    def _separate_keyword_ids(
        self, state: ByteState, data: bytes
    ) -> list[tuple[ByteState, list[int]]]:
        """Return groups of ids for which `accepts_bytes` is assumed to give the same result."""
        word = data.rpartition(b".")[2].lower()
        if word in self._keyword_prefixes or data.lower() in self._keyword_prefixes:
            return [(successor, [x]) for x, successor in state.successors.items()]
        return state.id_groups

    def append_byte(self, data: bytes, token_id: int) -> bytes:
        return data + (token_id - self.vocabulary.first_byte_id).to_bytes()

    def _has_completion(self, state: ByteState, data: bytes, max_bytes: int) -> bool:
        if state.distance > max_bytes:
            return False
        completions = islice(self._iterate_completions(state, data, max_bytes), _MAX_COMPLETIONS)
        return any(map(self.accepts_bytes, completions))

    def _iterate_completions(
        self, state: ByteState, data: bytes, max_bytes: int
    ) -> Iterator[bytes]:
        """Yield a sample of the matches that extend `data` by at most `max_bytes`, depth first."""
        max_size = len(data) + max_bytes
        stack = [iter([(state, data)])]
        while stack:
            if (item := next(stack[-1], None)) is None:
                stack.pop()
            elif len(item[1]) + item[0].distance <= max_size:
                if item[0].is_accepting:
                    yield item[1]
                if len(item[1]) < max_size:
                    stack.append(self._iterate_extensions(*item))

    def _iterate_extensions(
        self, state: ByteState, data: bytes
    ) -> Iterator[tuple[ByteState, bytes]]:
        for successor, ids in state.id_groups:
            for token_id in sample_by_stride(ids, 4):
                yield successor, self.append_byte(data, token_id)
