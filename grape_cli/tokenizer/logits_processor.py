"""Constrained decoding for the `generate` method of `transformers`."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from grape_cli.core.errors import GrapeError
from grape_cli.tokenizer.automaton import State
from grape_cli.tokenizer.patterns import UNREACHABLE
from grape_cli.tokenizer.rule_tokenizer import RuleTokenizer

# The score of an id that is chosen only if there is no other. It is finite, so that softmax is
# defined, and representable in float16.
_MIN_SCORE = -6e4
_LOWER_BOUND = torch.tensor(_MIN_SCORE)
_ID_BYTES = 8


class GrammarLogitsProcessor:
    """Masks every id that cannot continue a program, so that each sequence with eos parses.

    A row's program starts after its last bos. If `max_length` or `max_new_tokens` is given, with
    the same meaning as in `generate`, every program ends within it. `allow_fragments` also allows
    Python's incomplete statements, such as `else:`.
    """

    def __init__(
        self,
        tokenizer: RuleTokenizer,
        max_length: int | None = None,
        max_new_tokens: int | None = None,
        allow_fragments: bool = False,
    ) -> None:
        self.tokenizer, self._automaton = tokenizer, tokenizer.automaton
        self.max_length, self.max_new_tokens = max_length, max_new_tokens
        self._excluded_ids = frozenset() if allow_fragments else self._automaton.fragment_rule_ids
        self._eos_ids = frozenset([tokenizer.eos_token_id])
        self._get_bounds = lru_cache(2**9)(self._build_bounds)
        # The previous call's states by the bytes of their rows, which beam search reorders. A
        # state is None after eos or an illegal id.
        self._states: dict[bytes, State | None] = {}
        self._end_length = 0

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        """Map `input_ids` [B, T] and `scores` [B, V] to the masked scores."""
        (row_count, length), width = input_ids.shape, scores.shape[1]
        data = input_ids.numpy(force=True).astype(np.int64, copy=False).tobytes()
        row_size = length * _ID_BYTES
        rows = [data[index * row_size : (index + 1) * row_size] for index in range(row_count)]
        self._states = self._advance_states(rows) or self._read_prompts(rows, length, width)
        # The ids that remain for the program, without its eos.
        max_length, get_legal_ids = self._end_length - length - 1, self._automaton.get_legal_ids
        bounds = []
        for row in rows:
            if (state := self._states[row]) is None:
                legal_ids = None
            elif state[0]:
                legal_ids = get_legal_ids(state, max_length)
            else:
                is_valid = self.tokenizer.is_valid_program(memoryview(row).cast("q"))
                legal_ids = self._eos_ids if is_valid else None
            bounds.append(self._get_bounds(legal_ids, width))
        upper_bounds = np.frombuffer(bytearray().join(bounds), np.float32).reshape(row_count, width)
        # Another processor, such as that of `min_length`, may have masked every legal id, hence
        # the lower bound. If the bounds cross, the upper one applies.
        return scores.clamp(_LOWER_BOUND.to(scores), torch.from_numpy(upper_bounds).to(scores))

    def _advance_states(self, rows: list[bytes]) -> dict[bytes, State | None]:
        """Return no states unless each row extends a row of the previous call by one id."""
        states, advance_state = {}, self._automaton.advance_state
        for row in rows:
            if not row or (parent_row := row[:-_ID_BYTES]) not in self._states:
                return {}
            state = self._states[parent_row]
            states[row] = state and advance_state(state, memoryview(row).cast("q")[-1])
        return states

    def _read_prompts(
        self, rows: list[bytes], length: int, width: int
    ) -> dict[bytes, State | None]:
        if width < self.tokenizer.vocab_size:
            raise GrapeError(
                f"the model has {width} scores, but vocab_size is {self.tokenizer.vocab_size}"
            )
        self._end_length = UNREACHABLE // 2 if self.max_length is None else self.max_length
        if self.max_new_tokens is not None:
            self._end_length = length + self.max_new_tokens
        states = {}
        for row in dict.fromkeys(rows):
            state = states[row] = self._automaton.read_prefix(list(memoryview(row).cast("q")))
            max_length = self._end_length - length - 1
            if state and state[0] and not self._automaton.get_legal_ids(state, max_length):
                raise GrapeError(
                    f"the prompt in row {rows.index(row)} cannot be completed within "
                    f"max_length={self.max_length}, max_new_tokens={self.max_new_tokens}"
                )
        return states

    def _build_bounds(self, legal_ids: frozenset[int] | None, width: int) -> bytes:
        """Return each id's maximum score. Without legal ids, only padding is allowed."""
        bounds = np.full(width, -np.inf, np.float32)
        if legal_ids:
            bounds[list(legal_ids - self._excluded_ids)] = np.inf
        else:
            bounds[self.tokenizer.pad_token_id] = _MIN_SCORE
        return bounds.tobytes()
