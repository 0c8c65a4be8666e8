"""Python, parsed and printed with the `ast` module.

A run stores the grammar of the Python version that trained it, which may be older or newer than
the running interpreter. Syntax that either of the two lacks raises `ParseError`.
"""

import ast
import io
import keyword
import re
import sys
import tokenize
import warnings
from collections.abc import Callable
from functools import cached_property
from importlib.util import decode_source
from typing import Any

from grape_cli.core.errors import GrapeError, ParseError
from grape_cli.grammar.derivation import Derivation, Tree, fold_derivation
from grape_cli.grammar.rules import Grammar, decode_literal, is_literal
from grape_cli.languages.base import Language
from grape_cli.languages.python_checks import reject_repeated_names
from grape_cli.languages.python_encoding import TreeEncoder, reject_unpacking_comprehension
from grape_cli.languages.python_grammar import (
    INTERPOLATION_SOURCE_FIELD,
    SINGLETONS,
    STRING_TERMINALS,
    TERMINAL_PATTERNS,
    ZERO_DEFAULT_FIELDS,
    infer_feature_version,
    read_signature,
)
from grape_cli.languages.python_printing import correct_node

# The prefix and the suffix that make each clause a complete statement.
_CLAUSE_CONTEXTS = {
    "elif": ("if 0: pass\n", ""),
    "else": ("if 0: pass\n", ""),
    "except": ("try: pass\n", ""),
    "finally": ("try: pass\n", ""),
    "try": ("", "\nfinally: pass"),
    "@": ("", "\ndef f(): pass"),
}
_CLAUSE_PATTERN = re.compile(r"(elif|else|except|finally|try)\b|@")
# The indentation of the first line that is not blank or a comment.
_INDENTATION_PATTERN = re.compile(r"(?:[ \t\f]*+(?:#[^\r\n]*+)?[\r\n])*+(?:([ \t]++)[^#\s])?")
# `ast.parse` limits a tree's depth, and Python calls need no C stack.
_DEEP_RECURSION_LIMIT = 10**6
_BODY_PLACEHOLDER = "__grape_no_body__"
# What `ast.literal_eval` and `ast.unparse` raise for an invalid tree.
_UNPARSE_ERRORS = (ValueError, TypeError, AttributeError, LookupError, SyntaxError, AssertionError)


class PythonLanguage(Language):
    """Modules, and the fragments that line-by-line datasets contain: `else:`, `def f():`."""

    kind = "python"
    suffixes = (".py",)

    def __reduce__(self) -> tuple[type, tuple[Grammar]]:
        return type(self), (self.grammar,)

    def decode_source(self, data: bytes, origin: str) -> str:
        """Honour a byte-order mark or an encoding declaration (PEP 263)."""
        try:
            return decode_source(data)
        except (SyntaxError, ValueError, LookupError) as error:
            raise GrapeError(
                f"{origin}: not UTF-8 text, or not in its declared encoding ({error})"
            ) from error

    def parse(self, program: str) -> Derivation:
        return self._encode_root(self._parse_root(program))

    def check_prediction(self, program: str) -> None:
        root = self._parse_root(program)
        self._encode_root(root)
        reject_repeated_names(root)

    def _parse_root(self, program: str) -> Any:
        if self.grammar.start == "expr":
            return self._parse_source(program.strip(), "eval").body
        try:
            return self._parse_statements(program)
        except ParseError as module_error:
            try:
                return self._parse_fragment(program)
            except ParseError:
                raise module_error from None

    def _encode_root(self, root: Any) -> Derivation:
        return tuple(_call_with_deep_recursion(lambda: self._encoder.encode_root(root)))

    def parse_tree(self, program: str) -> Tree:
        """A node starts with its constructor. A list or an optional is named by its field."""
        return fold_derivation(self.grammar, self.parse(program), self._build_tree_node)

    def _build_tree_node(self, rule_id: int, slot_values: list) -> Tree:
        lhs, rhs = self.grammar.rules[rule_id]
        if lhs[-1] in "*?":  # The items, in reverse order.
            items = slot_values.pop() if lhs[-1] == "*" and rhs else []
            items += slot_values[::-1]
            return items
        constructor = decode_literal(rhs[0]) if is_literal(rhs[0]) else ""
        node: Tree = [lhs, constructor] if constructor else [lhs]
        keys = self.grammar.hints["fields"].get(constructor)
        for index, (slot, value) in enumerate(
            zip(self.grammar.slots[rule_id], slot_values, strict=True)
        ):
            if slot[-1] not in "*?":
                node.append(value)
            elif not keys:
                node += value[::-1]
            elif value:
                node.append([keys[index], *value[::-1]])
        return node

    def _parse_statements(self, program: str, prefix: str = "", suffix: str = "") -> list[Any]:
        """Parse `program`, which may be indented, between the lines `prefix` and `suffix`.

        Removing the indentation instead would change multi-line strings.
        """
        indentation = _INDENTATION_PATTERN.match(program)[1]  # type: ignore[index]
        if not indentation:
            return self._parse_source(prefix + program.rstrip() + suffix).body
        prefix, suffix = prefix and indentation + prefix, suffix.replace("\n", "\n" + indentation)
        try:
            body = self._parse_source(f"if 1:\n{prefix}{program.rstrip()}{suffix}").body
        except ParseError as error:
            raise ParseError(error.reason, max(error.line - 1, 1), error.column) from None
        if body[0].orelse:
            raise ParseError("unexpected indent")
        return body[0].body + body[1:]

    def _parse_source(self, source: str, mode: str = "exec") -> Any:
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(source, mode=mode, feature_version=self._feature_version)
        except SyntaxError as error:
            raise ParseError(error.msg, error.lineno or 1, error.offset or 1) from None
        except (RecursionError, MemoryError):
            raise ParseError("nested too deeply for Python's parser") from None
        except ValueError as error:
            raise ParseError(str(error)) from None

    def _parse_fragment(self, program: str) -> Any:
        """Parse `program` inside a complete statement, and return only the fragment's subtree."""
        source = program.strip()
        clause = match[0] if (match := _CLAUSE_PATTERN.match(source)) else ""
        prefix, suffix = _CLAUSE_CONTEXTS.get(clause, ("", ""))
        placeholder = f" {_BODY_PLACEHOLDER}" if source.endswith(":") else ""
        body = self._parse_statements(program.rstrip() + placeholder, prefix, suffix)
        if len(body) != 1:
            raise ParseError(f"a fragment must be one statement, not {len(body)}")
        (node,) = body
        for descendant in ast.walk(node):
            for field_name in ("body", "orelse", "finalbody"):
                match block := getattr(descendant, field_name, None):
                    case [ast.Expr(ast.Name(name))] if name == _BODY_PLACEHOLDER:
                        block.clear()
        match clause, node:
            case "elif", ast.If(orelse=[ast.If(test, block, [])]):
                return ("Elif", test, block)
            case "else", ast.If():
                return ("Else", node.orelse)
            case "except", ast.Try(handlers=[handler], orelse=[], finalbody=[]):
                return handler
            case "finally", ast.Try():
                return ("Finally", node.finalbody)
            case "@", ast.FunctionDef(decorator_list=[decorator]):
                return ("Decorator", decorator)
            case "try", _:
                node.finalbody = []
                return node
            case "", _:
                return node
        raise ParseError(f"not a single {clause!r} clause")

    @cached_property
    def _feature_version(self) -> tuple[int, int] | None:
        return infer_feature_version(self.grammar)

    @cached_property
    def _encoder(self) -> TreeEncoder:
        return TreeEncoder(self.grammar)

    def render(self, derivation: Derivation) -> str:
        try:
            tree = fold_derivation(self.grammar, derivation, self._build_value)
            if isinstance(tree, list):
                source = _unparse_nodes(tree)
                self._parse_source(source)  # Only a fragment may have an empty body.
                return source
            if not isinstance(tree, tuple):
                return _unparse_nodes([tree])
            clause, *children = tree
            if clause == "Decorator":
                return "@" + _unparse_nodes(children)
            test = children[0] if clause == "Elif" else ast.Name("_")
            source = _unparse_nodes([ast.If(test, children[-1], [])])
            if clause == "Elif":
                return f"el{source}"
            return clause.lower() + source.removeprefix("if _")
        except RecursionError:
            raise ParseError("nested too deeply for ast.unparse") from None
        except _UNPARSE_ERRORS as error:
            raise ParseError(f"the derivation is not a valid Python tree ({error})") from None

    def _build_value(self, rule_id: int, slot_values: list) -> Any:
        lhs, rhs = self.grammar.rules[rule_id]
        slots = self.grammar.slots[rule_id]
        tail = slot_values.pop() if lhs[-1] == "*" and slot_values else []
        for index, slot_value in enumerate(slot_values):
            if slots[index][-1] == "*":
                slot_value.reverse()  # Lists are built in reverse order.
            elif slots[index] in self.grammar.terminals and slots[index] not in STRING_TERMINALS:
                slot_values[index] = ast.literal_eval(slot_value)
        if lhs[-1] == "*":
            if slot_values:
                tail.append(slot_values[0] if len(slot_values) == 1 else slot_values)
            return tail
        if not rhs:
            return None
        if not is_literal(rhs[0]):
            (value,) = slot_values
            return correct_node(ast.Constant(value)) if rhs == ("constant",) else value
        constructor = decode_literal(rhs[0])
        if lhs == "constant":
            return SINGLETONS[constructor]
        if lhs == "fragment":
            return (constructor, *slot_values)
        return self._build_node(constructor, slot_values)

    def _build_node(self, constructor: str, slot_values: list) -> ast.AST:
        node_class = getattr(ast, constructor, None)
        if node_class is None:
            raise ParseError(f"{constructor} requires a newer Python interpreter")
        field_values: dict[str, Any] = {
            field.name: [] if "*" in field.quantifiers else None
            for field in read_signature(node_class)
        }
        for key, value in zip(self.grammar.hints["fields"][constructor], slot_values, strict=True):
            if " " in key:
                for index, field_name in enumerate(key.split()):
                    field_values[field_name] = [pair[index] for pair in value]
            elif key not in field_values:
                if value:
                    raise ParseError(f"{constructor}.{key} requires a newer Python interpreter")
            elif key in ZERO_DEFAULT_FIELDS:
                field_values[key] = value or 0
            elif key != INTERPOLATION_SOURCE_FIELD:
                field_values[key] = value
        node = node_class(**field_values)
        node.lineno = 1
        if self._feature_version:
            reject_unpacking_comprehension(node)
        return correct_node(node)

    def accepts_value(self, terminal: str, value: str) -> bool:
        if terminal == "string":
            return True
        if terminal in STRING_TERMINALS:
            names = value.split(".") if terminal == "dotted_name" else [value]
            is_wildcard = terminal == "dotted_name" and value == "*"
            return is_wildcard or all(
                name.isidentifier() and not keyword.iskeyword(name) for name in names
            )
        return bool(re.fullmatch(TERMINAL_PATTERNS[terminal], value))

    def tokenize(self, program: str) -> list[str]:
        lines = io.StringIO(self.render(self.parse(program)))
        try:
            return [token.string for token in tokenize.generate_tokens(lines.readline)]
        except (tokenize.TokenError, SyntaxError) as error:
            raise ParseError(str(error)) from None


def _call_with_deep_recursion[T](function: Callable[[], T]) -> T:
    """Call `function` again with a higher limit if a long chain, such as `elif`, needs it."""
    try:
        return function()
    except RecursionError:
        previous_limit = sys.getrecursionlimit()
    sys.setrecursionlimit(_DEEP_RECURSION_LIMIT)
    try:
        return function()
    finally:
        sys.setrecursionlimit(previous_limit)


def _unparse_nodes(nodes: list) -> str:
    return _call_with_deep_recursion(lambda: ast.unparse(ast.Module(nodes, []))).strip()
