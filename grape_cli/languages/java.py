"""Java: tree-sitter's syntax trees as derivations of `grammars/java.lark`."""

__lazy_modules__ = ["grape_cli.grammar.formats"]

import re
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from grape_cli.core.errors import GrapeError, ParseError
from grape_cli.core.files import BUNDLED_GRAMMARS
from grape_cli.grammar.derivation import Derivation, Step
from grape_cli.grammar.formats import read_grammar
from grape_cli.grammar.rules import Grammar, decode_literal, is_literal, quote_literal
from grape_cli.languages.base import Language
from grape_cli.languages.java_syntax import (
    CLASS_CONTEXT,
    FILE_CONTEXT,
    Context,
    SyntaxTree,
    load_tree_sitter_language,
    parse_syntax_tree,
)

if TYPE_CHECKING:
    from tree_sitter import Node

METHOD_CONTEXT: Context = (b"class A { void a() {", b"\n}}")
# The start symbols that support parsing, each with the contexts to try.
START_SYMBOL_CONTEXTS: dict[str, tuple[Context, ...]] = {
    "program": (FILE_CONTEXT, CLASS_CONTEXT),
    "type_declaration": (FILE_CONTEXT,),
    "class_declaration": (FILE_CONTEXT,),
    "member": (CLASS_CONTEXT,),
    "method_declaration": (CLASS_CONTEXT,),
    "statement": (METHOD_CONTEXT,),
    "block": (METHOD_CONTEXT,),
    "expression": ((b"int a = ", b"\n;"),),
    "type": ((b"class A extends ", b"\n{}"),),
}
RESERVED_WORD_PATTERN = re.compile(
    "abstract|assert|boolean|break|byte|case|catch|char|class|const|continue|default|do|double"
    "|else|enum|extends|false|final|finally|float|for|goto|if|implements|import|instanceof|int"
    "|interface|long|native|new|null|package|private|protected|public|return|short|static"
    "|strictfp|super|switch|synchronized|this|throw|throws|transient|true|try|void|volatile|while"
)

Symbols = tuple[str, ...]
RuleIds = tuple[int, ...]
# A state of the matcher, and the rules that a transition to or from it applies.
Transition = tuple[Symbols, RuleIds]
END_OF_CHILDREN = ""

_quote_literal_cached = lru_cache(maxsize=1024)(quote_literal)


def build_java_grammar(start: str | None = None) -> Grammar:
    return read_grammar(BUNDLED_GRAMMARS / "java.lark", start or "program", None)


def is_java_grammar(grammar: Grammar) -> bool:
    return grammar.start in START_SYMBOL_CONTEXTS and (
        set(grammar.without_values().rules) == set(build_java_grammar(grammar.start).rules)
    )


class JavaLanguage(Language):
    kind = "java"
    suffixes = (".java",)

    def __reduce__(self) -> tuple[type, tuple[Grammar]]:
        return type(self), (self.grammar,)

    @cached_property
    def _matcher(self) -> "_TreeMatcher":
        return _TreeMatcher(self.grammar)

    def parse(self, program: str) -> Derivation:
        start = self.grammar.start
        if start not in START_SYMBOL_CONTEXTS:
            raise GrapeError(
                f"Java cannot be parsed from the start symbol {start!r}. "
                f"Choose from: {', '.join(START_SYMBOL_CONTEXTS)}."
            )
        tree = parse_syntax_tree(program, START_SYMBOL_CONTEXTS[start])
        nodes = tree.find_top_level_nodes()
        if not nodes:
            raise ParseError("the program is empty")
        # A start symbol that is a node type matches one top-level node. The exception is
        # `program`: the root spans the context too, so the top-level nodes are its children.
        stack = self._expand_symbol(tree, start, start == "program", nodes, nodes[0])
        steps: list[Step] = []
        while stack:
            item = stack.pop()
            if isinstance(item, tuple):
                steps += item
            elif leaf_rule := self._matcher.leaf_rules.get(item.type):
                rule_id, terminal = leaf_rule
                value = tree.get_text(item)
                if not self.accepts_value(terminal, value):
                    reason = f"{value[:30]!r} is not a valid {item.type.replace('_', ' ')}"
                    raise tree.build_error(reason, item.start_byte)
                steps += (rule_id, value)
            else:
                children = [child for child in item.children if not child.is_extra]
                stack += self._expand_symbol(tree, item.type, True, children, item)
        return tuple(steps)

    def _expand_symbol(
        self, tree: SyntaxTree, symbol: str, is_parent: bool, children: list["Node"], node: "Node"
    ) -> list["RuleIds | Node"]:
        """Return the rules that derive `children`, interleaved with the named ones, reversed."""
        child_symbols = tuple(
            child.type if child.is_named else _quote_literal_cached(child.type)
            for child in children
        )
        # A node such as `this` has no child for its single token.
        child_symbols = child_symbols or (_quote_literal_cached(tree.get_text(node)),)
        result = self._matcher.match_children(symbol, is_parent, child_symbols)
        if isinstance(result, int):
            invalid_node = children[min(result, len(children) - 1)] if children else node
            excerpt = tree.get_text(invalid_node).partition("\n")[0][:30]
            raise tree.build_error(f"unexpected {excerpt!r} in {symbol}", invalid_node.start_byte)
        return [children[item] if isinstance(item, int) else item for item in result]

    def render(self, derivation: Derivation) -> str:
        return " ".join(self._render_tokens(derivation))

    def tokenize(self, program: str) -> list[str]:
        return self._render_tokens(self.parse(program))

    def _render_tokens(self, derivation: Derivation) -> list[str]:
        tokens: list[str] = []
        steps = iter(derivation)
        stack = [self.grammar.start]
        while stack:
            symbol = stack.pop()
            if symbol == '">"' and tokens and tokens[-1] in (">", ">>"):
                tokens[-1] += ">"  # Java's lexer reads the end of `A<B<C>>` as one token.
            elif is_literal(symbol):
                tokens.append(decode_literal(symbol))
            elif isinstance(step := next(steps), str):
                tokens.append(step)
            else:
                stack += reversed(self.grammar.rules[step].rhs)
        return tokens

    def accepts_value(self, terminal: str, value: str) -> bool:
        if terminal.endswith("IDENTIFIER"):
            # Unlike `\w`, `isidentifier` accepts the combining marks that many scripts use.
            is_identifier = value.replace("$", "_").isidentifier()
            return is_identifier and not RESERVED_WORD_PATTERN.fullmatch(value)
        return re.fullmatch(self.grammar.terminals[terminal].pattern or "", value) is not None


class _TreeMatcher:
    """Finds the rules that derive a node's children from a symbol.

    Between node types the grammar has only right recursion, so it is a finite automaton whose
    state is the sequence of unmatched symbols. All paths are simulated together, in linear time.
    """

    def __init__(self, grammar: Grammar) -> None:
        self.grammar = grammar
        language = load_tree_sitter_language()
        named_type_ids = filter(language.node_kind_is_named, range(language.node_kind_count))
        self.node_types = set(map(language.node_kind_for_id, named_type_ids))
        # For each node type that derives a single open terminal: the rule id and that terminal.
        self.leaf_rules = {
            rule.lhs: (rule_id, rule.rhs[0])
            for rule_id, rule in enumerate(grammar.rules)
            if len(rule.rhs) == 1 and rule.rhs[0] in grammar.terminals
        }
        self.get_transitions = lru_cache(maxsize=None)(self._compute_transitions)
        self.match_children = lru_cache(maxsize=2**14)(self._match_children)

    def _compute_transitions(self, state: Symbols, is_parent: bool) -> dict[str, list[Transition]]:
        """Return the transitions from `state` by child symbol."""
        transitions: dict[str, list[Transition]] = {}
        stack: list[Transition] = [(state, ())]
        while stack:
            symbols, rule_ids = stack.pop()
            head = symbols[0] if symbols else END_OF_CHILDREN
            is_child = head in self.node_types and (rule_ids or not is_parent)
            if head == END_OF_CHILDREN or is_literal(head) or is_child:
                transitions.setdefault(head, []).append((symbols[1:], rule_ids))
            else:
                for rule_id in reversed(self.grammar.rule_ids_by_lhs.get(head, [])):
                    rhs = self.grammar.rules[rule_id].rhs
                    stack.append((rhs + symbols[1:], (*rule_ids, rule_id)))
        return transitions

    def _match_children(
        self, symbol: str, is_parent: bool, children: Symbols
    ) -> list[RuleIds | int] | int:
        """Return sequences of rule ids and the indices of named children, in reverse order.

        On a mismatch, return the index of the first invalid child. If `is_parent`, `children`
        belong to a node of type `symbol`, which must be expanded and not matched as a child.
        """
        backpointers: list[dict[Symbols, Transition]] = [{(symbol,): ((), ())}]
        for index, child in enumerate((*children, END_OF_CHILDREN)):
            next_states: dict[Symbols, Transition] = {}
            for state in backpointers[-1]:
                transitions = self.get_transitions(state, is_parent and not index)
                for next_state, rule_ids in transitions.get(child, ()):
                    next_states.setdefault(next_state, (state, rule_ids))
            if not next_states:
                return index
            backpointers.append(next_states)
        items: list[RuleIds | int] = []
        state = ()
        for index in range(len(children), -1, -1):
            state, rule_ids = backpointers[index + 1][state]
            if index < len(children) and not is_literal(children[index]):
                items.append(index)
            if rule_ids:
                items.append(rule_ids)
        return items
