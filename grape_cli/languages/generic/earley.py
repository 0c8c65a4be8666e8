"""An Earley parser with one token of lookahead, a contextual lexer and a budget."""

import heapq
from collections import defaultdict
from typing import Any

from grape_cli.languages.generic import forest
from grape_cli.languages.generic.analysis import propagate_masks
from grape_cli.languages.generic.forest import Node
from grape_cli.languages.generic.lexer import EOF_TYPE_ID, Lexer, Token
from grape_cli.languages.generic.productions import (
    NO_SYMBOL,
    ItemTable,
    ParseBudgetError,
    ParseResult,
    Production,
    Scanner,
    SymbolTable,
    UnexpectedTokenError,
)

# This many entries take about a gigabyte.
MAX_CHART_ENTRIES = 4_000_000
# A lookahead mask that contains every token type.
_ANY_TOKEN = -1

# A dotted item, the offset at which it starts, and the forest node of the symbols before its dot.
Entry = tuple[int, int, Any]
# For each offset: the entries of its column, by the non-terminal that they expect.
Chart = dict[int, dict[int, list[Entry]]]


class Column:
    """The entries and forest nodes that end at `offset` and can continue with `lookahead`."""

    def __init__(self, parser: "EarleyParser", chart: Chart, offset: int, lookahead: int) -> None:
        self.parser, self.chart, self.offset, self.lookahead = parser, chart, offset, lookahead
        self.next_symbols, self.token_type_count = parser.items.next_symbols, parser.type_count
        self.waiting = chart[offset] = defaultdict(list)
        self.scannable: list[Entry] = []
        self.pending: list[Entry] = []
        # Keyed by dotted item and start offset. Complete items share a node by left-hand side.
        self.nodes: dict[tuple[int, int], Node] = {}
        self.symbol_nodes: dict[tuple[int, int], Node] = {}
        self.predicted_symbols: set[int] = set()
        self.entry_count = self.extra_packed_node_count = 0

    def add_entry(self, entry: Entry) -> None:
        self.entry_count += 1
        symbol = self.next_symbols[entry[0]]
        if symbol >= self.token_type_count:
            self.waiting[symbol].append(entry)
            self.pending.append(entry)
        else:
            (self.pending if symbol == NO_SYMBOL else self.scannable).append(entry)

    def advance_entry(self, entry: Entry, child: Any, is_empty: bool = False) -> None:
        """Add `entry` advanced over `child`, which is a token or a forest node."""
        item, start, left = entry
        if not self.parser.lookahead_masks[item := item + 1] & self.lookahead:
            return
        if (node := self.nodes.get((item, start))) is None:
            is_complete = self.next_symbols[item] == NO_SYMBOL
            node = self.nodes[item, start] = (
                self._get_symbol_node(item, start) if is_complete else []
            )
            self.add_entry((item, start, node))
        elif is_empty and any(x[0] == item and x[2] is child for x in node):
            return
        else:
            self.extra_packed_node_count += 1
        node.append((item, left, child))

    def predict_and_complete(self) -> None:
        """Process the last entry first. This order breaks ties between derivations."""
        productions = self.parser.items.productions
        completed_ids: set[int] = set()
        empty_nodes: dict[int, Node] = {}
        while self.pending:
            item, start, node = entry = self.pending.pop()
            if (symbol := self.next_symbols[item]) != NO_SYMBOL:
                if symbol not in self.predicted_symbols:
                    self._predict_symbol(symbol)
                if symbol in empty_nodes:
                    self.advance_entry(entry, empty_nodes[symbol], is_empty=True)
                continue
            lhs = productions[item].lhs
            if node is None:
                (node := self._get_symbol_node(item, start)).append((item, None, None))
            if start == self.offset:
                empty_nodes[lhs] = node
                for parent in tuple(self.waiting[lhs]):
                    self.advance_entry(parent, node, is_empty=True)
            elif id(node) not in completed_ids:
                completed_ids.add(id(node))
                for parent in self.chart[start][lhs]:
                    self.advance_entry(parent, node)

    def _get_symbol_node(self, item: int, start: int) -> Node:
        return self.symbol_nodes.setdefault((self.parser.items.productions[item].lhs, start), [])

    def _predict_symbol(self, root: int) -> None:
        """Lark also predicts the left corners at once, breadth first, which changes the order."""
        parser, symbols = self.parser, [root]
        predictions = parser.predictions[self.lookahead]
        self.predicted_symbols.add(root)
        for symbol in symbols:
            if symbol not in predictions:
                predictions[symbol] = [
                    item
                    for item in parser.items.initial_items[symbol]
                    if parser.lookahead_masks[item] & self.lookahead
                ]
            for item in predictions[symbol]:
                self.add_entry((item, self.offset, None))
                corner = self.next_symbols[item]
                is_new = corner >= self.token_type_count and corner not in self.predicted_symbols
                if is_new and parser.lexer.follows_lark:
                    self.predicted_symbols.add(corner)
                    symbols.append(corner)


class EarleyParser:
    def __init__(self, items: ItemTable, lexer: Lexer) -> None:
        self.items, self.lexer, self.type_count = items, lexer, len(lexer.token_types)
        # For each item, the token types that can come next.
        self.lookahead_masks = compute_lookahead_masks(items, self.type_count, lexer.follows_lark)
        # By lookahead mask and non-terminal: the initial items that can continue.
        self.predictions = defaultdict[int, dict[int, list[int]]](dict)

    def parse(self, scanner: Scanner, max_tokens_per_offset: int | None = None) -> ParseResult:
        """Parse with only the first `max_tokens_per_offset` tokens at each offset, or with all."""
        chart: Chart = {}
        next_symbols = self.items.next_symbols
        scanned_by_end: dict[int, list[tuple[Entry, Token]]] = {0: []}
        offset_heap = [0]
        ambiguity_cost = entry_count = 0
        while offset_heap:
            offset = heapq.heappop(offset_heap)
            scanned = scanned_by_end.pop(offset)
            lookahead = sum({1 << x[0] for x in scanner(offset, self.lexer.lookahead_types)})
            column = self._build_column(chart, offset, scanned, lookahead)
            ambiguity_cost += max(0, column.extra_packed_node_count - len(next_symbols) // 2)
            entry_count += column.entry_count
            if ambiguity_cost > forest.AMBIGUITY_BUDGET or entry_count > MAX_CHART_ENTRIES:
                raise ParseBudgetError
            entries_by_type = defaultdict(list)
            for index, entry in enumerate(column.scannable):
                entries_by_type[next_symbols[entry[0]]].append(index)
            tokens = scanner(offset, self.lexer.get_index(frozenset(entries_by_type)))
            matches = [
                (index, token)
                for token in tokens[:max_tokens_per_offset]
                for index in entries_by_type[token[0]]
            ]
            if self.lexer.follows_lark:
                matches.sort(key=lambda match: match[0])
            for index, token in matches:
                if token[0] == EOF_TYPE_ID:
                    return self._select_parse(column.scannable[index][2][0][2])
                if token[2] not in scanned_by_end:
                    heapq.heappush(offset_heap, token[2])
                scanned_by_end.setdefault(token[2], []).append((column.scannable[index], token))
        column = self._build_column(chart, offset, scanned, _ANY_TOKEN)
        raise UnexpectedTokenError(offset, {next_symbols[entry[0]] for entry in column.scannable})

    def _build_column(
        self, chart: Chart, offset: int, scanned: list[tuple[Entry, Token]], lookahead: int
    ) -> Column:
        column = Column(self, chart, offset, lookahead)
        if offset == 0:
            column.add_entry((0, 0, None))
        # The last entry is processed first, so reversing keeps the tokens' order of priority.
        for entry, token in scanned if self.lexer.follows_lark else reversed(scanned):
            column.advance_entry(entry, token)
        column.predict_and_complete()
        return column

    def _select_parse(self, root: Node) -> ParseResult:
        result = forest.extract_parse(self.items, root)
        if not (result.is_ambiguous and self.lexer.follows_lark):
            return result
        forest.apply_lark_order(self.items, [x.priority for x in self.lexer.token_types], root)
        return forest.extract_parse(self.items, root)


def compute_lookahead_masks(
    items: ItemTable, type_count: int, is_ordered: bool = False
) -> list[int]:
    """Return for each item FIRST of its remainder, with FOLLOW if the remainder is nullable.

    With `is_ordered`, an item that can lead to a nullable symbol is never pruned, since it affects
    the order in which empty nodes are created.
    """
    # The graph has a node for each item, then FIRST and FOLLOW nodes for each non-terminal.
    item_count, symbol_count = len(items.next_symbols), max(items.initial_items) + 1
    first, follow = item_count, item_count + symbol_count
    masks = [0] * (follow + symbol_count)
    masks[first : first + type_count] = (1 << type_id for type_id in range(type_count))
    for symbol in items.nullable_symbols if is_ordered else ():
        masks[first + symbol] = _ANY_TOKEN
    edges: list[list[int]] = [[] for _ in masks]
    for item, symbol in enumerate(items.next_symbols):
        if symbol == NO_SYMBOL:
            edges[item].append(follow + items.productions[item].lhs)
            continue
        edges[item].append(first + symbol)
        if symbol >= type_count:
            edges[follow + symbol].append(item + 1)
        if symbol in items.nullable_symbols:
            edges[item].append(item + 1)
    for lhs, initial_items in items.initial_items.items():
        for item in initial_items:
            for symbol in items.productions[item].rhs:
                edges[first + lhs].append(first + symbol)
                if symbol not in items.nullable_symbols:
                    break
    return propagate_masks(masks, edges)[:item_count]


def convert_to_left_recursion(
    productions: list[Production], symbols: SymbolTable
) -> list[Production]:
    """Rewrite `a -> x a | y` as `a -> a' y` and `a' -> ε | a' x`: right recursion is quadratic."""
    left_recursive = {x.lhs for x in productions if x.rhs[:1] == (x.lhs,)}
    right_recursive = dict.fromkeys(x.lhs for x in productions if x.rhs[-1:] == (x.lhs,))
    prefixes = {x: symbols[f"\0prefix {x}"] for x in right_recursive if x not in left_recursive}
    converted = [productions[0], *(Production(prefix, (), ()) for prefix in prefixes.values())]
    for lhs, rhs, layout, _ in productions[1:]:
        if lhs not in prefixes:
            converted.append(Production(lhs, rhs, layout))
        elif rhs[-1:] == (lhs,):
            prefix = prefixes[lhs]
            converted.append(Production(prefix, (prefix, *rhs[:-1]), (None, *layout[:-1])))
        else:
            converted.append(Production(lhs, (prefixes[lhs], *rhs), (None, *layout)))
    return converted
