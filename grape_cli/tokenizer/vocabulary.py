"""The layout of ids: a grammar's rules, then 256 bytes, then four special ids."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

from grape_cli.core.errors import GrapeError
from grape_cli.grammar.derivation import Derivation, Step
from grape_cli.grammar.rules import Grammar, Rule, decode_literal, is_literal

# A Python string can contain an unpaired surrogate.
UTF8_ERROR_HANDLER = "surrogatepass"
_MAX_CACHED_VALUE_LENGTH = 64


class IdVocabulary:
    """Converts between derivations and ids.

    A value is the id of its lexical rule, or else its UTF-8 bytes followed by `value_end_id`.
    """

    def __init__(self, grammar: Grammar) -> None:
        self.grammar = grammar
        self.first_byte_id = len(grammar.rules)
        self.size = self.first_byte_id + 256 + 4
        self.value_end_id, self.bos_id, self.eos_id, self.pad_id = range(self.size - 4, self.size)
        # By terminal and value. The rule of a masked value has no literal, and is never used.
        self.value_ids: dict[str, dict[str, int]] = {name: {} for name in grammar.terminals}
        self.values: dict[int, str] = {}
        for rule_id, (lhs, rhs) in enumerate(grammar.rules):
            if lhs in grammar.terminals and is_literal(rhs[0]):
                self.values[rule_id] = decode_literal(rhs[0])
                self.value_ids[lhs][self.values[rule_id]] = rule_id
        self._reversed_slots = [slots[::-1] for slots in grammar.slots]
        self._spell_short_value = lru_cache(2**14)(self._spell_value)

    def build_id_grammar(self) -> Grammar:
        """Return a grammar with one rule for each id."""
        rules = [Rule("<bytes>", (f"<0x{byte:02X}>", "<bytes>")) for byte in range(256)]
        rules += [Rule("<bytes>", ()), Rule("<bos>", (self.grammar.start, "<eos>"))]
        rules += [Rule("<eos>", ()), Rule("<pad>", ())]
        return replace(self.grammar, rules=(*self.grammar.rules, *rules))

    def encode_derivation(self, derivation: Derivation) -> list[int]:
        ids: list[int] = []
        stack, reversed_slots = [self.grammar.start], self._reversed_slots
        for step in derivation:
            symbol = stack.pop()
            if type(step) is int:
                ids.append(step)
                stack += reversed_slots[step]
            else:
                assert isinstance(step, str)
                if step in self.value_ids.get(symbol, ()):
                    ids.append(self.value_ids[symbol][step])
                elif len(step) <= _MAX_CACHED_VALUE_LENGTH:
                    ids += self._spell_short_value(step)
                else:
                    ids += self._spell_value(step)
        return ids

    def _spell_value(self, value: str) -> list[int]:
        offset = self.first_byte_id
        data = value.encode(errors=UTF8_ERROR_HANDLER)
        return [offset + byte for byte in data] + [self.value_end_id]

    def find_program_start(self, ids: list[int]) -> int:
        """Return the index after the last `bos_id` or, without one, after the leading padding."""
        if self.bos_id in ids:
            return len(ids) - ids[::-1].index(self.bos_id)
        return next((index for index, x in enumerate(ids) if x != self.pad_id), len(ids))

    def decode_ids(self, ids: list[int]) -> Derivation:
        """Return the derivation in `ids`, which `eos_id` and padding may follow."""
        grammar, data = self.grammar, bytearray()
        steps: list[Step] = []
        stack = [grammar.start]
        for index in range(self.find_program_start(ids), len(ids)):
            token_id = ids[index]
            if token_id in (self.eos_id, self.pad_id):
                if set(ids[index:]) <= {self.eos_id, self.pad_id}:
                    break
                raise self.build_illegal_id_error(ids, index)
            if not stack:
                raise self.build_illegal_id_error(ids, index)
            if 0 <= token_id < self.first_byte_id:
                symbol = stack.pop()
                is_masked = symbol in grammar.terminals and token_id not in self.values
                if data or is_masked or grammar.rules[token_id].lhs != symbol:
                    raise self.build_illegal_id_error(ids, index)
                steps.append(self.values.get(token_id, token_id))
                stack += self._reversed_slots[token_id]
            elif stack[-1] not in grammar.terminals or not 0 <= token_id <= self.value_end_id:
                raise self.build_illegal_id_error(ids, index)
            elif token_id < self.value_end_id:
                data.append(token_id - self.first_byte_id)
            else:
                try:
                    steps.append(data.decode(errors=UTF8_ERROR_HANDLER))
                except UnicodeDecodeError:
                    raise GrapeError(f"the value that ends at ids[{index}] is not UTF-8") from None
                stack.pop()
                data.clear()
        if stack:
            raise GrapeError(f"the ids end before the program does: {stack[-1]} is incomplete")
        return tuple(steps)

    def build_illegal_id_error(self, ids: list[int], index: int) -> GrapeError:
        if not 0 <= (token_id := ids[index]) < self.size:
            return GrapeError(f"ids[{index}] is {token_id}, but vocab_size is {self.size}")
        label = self.build_id_grammar().rules[token_id].label
        return GrapeError(f"ids[{index}] is {token_id} ({label}), which is not legal there")


def convert_to_list(ids: Iterable[int]) -> list[int]:
    """Convert a sequence, an array or a tensor with one dimension."""
    items = ids.tolist() if hasattr(ids, "tolist") else list(ids)
    try:
        return [item.__index__() for item in items]
    except (AttributeError, TypeError):
        raise GrapeError("ids must be one sequence of integers; pass a batch row by row") from None
