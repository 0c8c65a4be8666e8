"""The Python trees that print as valid source. The `ast` grammar alone allows `1 = f(*a:b)`."""

import keyword
from collections.abc import Hashable
from typing import NamedTuple

from grape_cli.grammar.rules import Grammar, Rule, decode_literal, is_literal
from grape_cli.languages.python_grammar import TERMINAL_PATTERNS, infer_feature_version
from grape_cli.tokenizer.constraints import Constraints, Expansions, ValueState

_NAME = r"\p{XID_Start}\p{XID_Continue}*"
_DOTTED_NAME = rf"(?:(?!(?:{'|'.join(keyword.kwlist)})\.){_NAME}\.)*{_NAME}"
_DECIMAL = r"(0|[1-9][0-9]{0,300})(\.[0-9]+)?(e[+-]?[0-9]+)?"
# By terminal, or by context and terminal.
_VALUE_PATTERNS = TERMINAL_PATTERNS | {
    "identifier": _NAME,
    "capture identifier": r"(?:(?!_)\p{XID_Start}|_\p{XID_Continue})\p{XID_Continue}*",
    "dotted_name": _DOTTED_NAME,
    "member dotted_name": _NAME,
    "string": r"(?s:.|\p{Cs})*",
    "real number": _DECIMAL,
    "signed number": _DECIMAL,
    "imaginary number": _DECIMAL + "j",
    "int": "0|1",
    "conversion int": "-1|97|114|115",
    "level int": "[1-9][0-9]{0,2}",
    "lazy int": "1",
}
_TARGETS = "Name Attribute Subscript"
_BLOCKS = "FunctionDef AsyncFunctionDef ClassDef For AsyncFor While If With AsyncWith Try"
# The alternatives of a symbol in a context. "..." stands for those that need no context.
_ALTERNATIVES = {
    "starred expr": "... Starred",
    "index expr": "... Starred Slice",
    "index_item expr": "... Starred Slice",
    "target expr": f"{_TARGETS} List Tuple Starred",
    "unstarred_target expr": f"{_TARGETS} List Tuple",
    "deleted expr": f"{_TARGETS} List Tuple",
    "single_target expr": _TARGETS,
    "name expr": "Name",
    "template expr": "constant Interpolation",
    "template constant": "string",
    **{f"{x} expr": "constant FormattedValue" for x in ("format", "spec1", "spec2")},
    "spec3 expr": "constant",
    **{f"{x} constant": "string" for x in ("format", "spec1", "spec2", "spec3")},
    **{f"spec{depth}_root expr": "JoinedStr" for depth in (1, 2, 3)},
    "literal expr": "constant UnaryOp BinOp Attribute JoinedStr TemplateStr",
    "literal constant": "string number bytes None True False",
    "singleton constant": "None True False",
    "dotted expr": "Name Attribute",
    "signed expr": "constant UnaryOp",
    **{f"{x} expr": "constant" for x in ("numeric", "real", "imaginary")},
    **{f"{x} constant": "number" for x in ("numeric", "real", "imaginary", "signed")},
    "sign unaryop": "USub",
    "sign operator": "Add Sub",
    "sequence pattern": "... MatchStar",
    "fragment stmt": _BLOCKS,
}
_CONTEXTUAL_CONSTRUCTORS = {"Starred", "Slice", "FormattedValue", "Interpolation", "MatchStar"}
# The context of a field, followed by "+" for each required item, or by "0" if it must be empty.
# A key is "Constructor.field" or only "field", optionally after the context of the node itself.
_FIELDS = {
    **dict.fromkeys(["body", "items", "cases", "generators", "names", "ops comparators"], "+"),
    "BoolOp.values": "++",
    "MatchOr.patterns": "++",
    **dict.fromkeys(["elts", "elt", "Call.args", "bases", "For.iter", "AsyncFor.iter"], "starred"),
    **{
        f"{name}.value": "starred"
        for name in ("Expr", "Return", "Assign", "AugAssign", "AnnAssign", "Yield")
    },
    "FormattedValue.value": "starred",
    "Interpolation.value": "starred",
    "TypeVarTuple.default_value": "starred",
    "Set.elts": "starred+",
    "slice": "index",
    "index Tuple.elts": "index_item",
    **dict.fromkeys(["target", "optional_vars", "target elts", "unstarred_target elts"], "target"),
    "target Starred.value": "unstarred_target",
    "Assign.targets": "target+",
    "Delete.targets": "deleted+",
    "deleted elts": "deleted",
    **dict.fromkeys(["AugAssign.target", "AnnAssign.target"], "single_target"),
    **dict.fromkeys(["NamedExpr.target", "TypeAlias.name"], "name"),
    "vararg": "vararg",
    "vararg annotation": "starred",
    "Lambda.args": "lambda",
    **{f"lambda {x}": "lambda" for x in ("posonlyargs", "args", "vararg", "kwarg")},
    "lambda kwonlyargs kw_defaults": "lambda",
    "lambda annotation": "0",
    "JoinedStr.values": "format",
    "TemplateStr.values": "template",
    "conversion": "conversion",
    "format_spec": "spec1_root",
    **{f"spec{depth}_root values": f"spec{depth}" for depth in (1, 2, 3)},
    **{f"spec{depth} format_spec": f"spec{depth + 1}_root" for depth in (1, 2)},
    "TryStar.handlers": "group+",
    "group type": "+",
    "level": "level",
    "is_lazy": "lazy",
    "ImportFrom.names": "member+",
    "member name": "member",
    "first_member name": "first_member",
    "MatchValue.value": "literal",
    "keys patterns": "literal",
    "MatchSingleton.value": "singleton",
    "MatchSequence.patterns": "sequence",
    **dict.fromkeys(["rest", "MatchAs.name", "dotted id", "kwd_attrs kwd_patterns"], "capture"),
    **dict.fromkeys(["cls", "literal Attribute.value", "dotted Attribute.value"], "dotted"),
    **dict.fromkeys(["literal op", "signed op"], "sign"),
    "literal operand": "numeric",
    "signed operand": "real",
    "literal left": "signed",
    "literal right": "imaginary",
    **{f"fragment {x}": "0" for x in ("body", "orelse", "handlers", "finalbody")},
    "fragment decorator_list": "0",
    **dict.fromkeys(["fragment Try.body", "fragment ExceptHandler.body"], ""),
}
# If the first field is empty, these later fields have other constraints.
_DEPENDENT_FIELDS = {
    "Raise": ("exc", {"cause": "0"}),
    "ExceptHandler": ("type", {"name": "0"}),
    "Try": ("handlers", {"orelse": "0", "finalbody": "+"}),
    "ImportFrom": ("module", {"level": "level+"}),
}


class _State(NamedTuple):
    symbol: str
    context: str = ""
    # For a list or an optional.
    min_count: int = 0
    must_be_empty: bool = False
    # The states of the parent's remaining fields, if this one is empty and if it is not.
    followers: tuple[tuple[Hashable, ...], tuple[Hashable, ...]] = ((), ())


class PythonConstraints(Constraints):
    def __init__(self, grammar: Grammar) -> None:
        super().__init__(grammar)
        fragment_rule_id = grammar.rule_ids.get(Rule("mod", ("fragment",)))
        self.fragment_rule_ids = frozenset([] if fragment_rule_id is None else [fragment_rule_id])
        self._fields = _FIELDS
        if infer_feature_version(grammar):  # Unpacking in comprehensions is new in Python 3.15.
            self._fields = _FIELDS | {"elt": ""}

    def get_keywords(self) -> set[str]:
        return set(map(str.lower, keyword.kwlist))

    def get_state(self, symbol: str, constraint: str = "") -> Hashable:
        context = constraint.rstrip("+") if constraint != "0" else ""
        if symbol in self.grammar.terminals:
            pattern = _VALUE_PATTERNS.get(f"{context} {symbol}", _VALUE_PATTERNS[symbol])
            if context != "first_member":
                return ValueState(symbol, pattern)
            # `from a import *` has no alias and no further names.
            followers = self.get_state("identifier?", "0"), self.get_state("alias*", "0")
            return ValueState(symbol, rf"\*|{_NAME}", ("*", followers))
        if symbol[-1] in "*?":
            return _State(symbol, context, constraint.count("+"), constraint == "0")
        return _State(symbol, context)

    def expand_state(self, state: Hashable) -> Expansions:
        assert isinstance(state, _State)
        rule_ids = self.grammar.rule_ids_by_lhs[state.symbol]
        if state.symbol[-1] in "*?":
            return self._expand_quantifier(state, *rule_ids)
        allowed = _ALTERNATIVES.get(f"{state.context} {state.symbol}", "...").split()
        expansions = {}
        for rule_id in rule_ids:
            head = self.grammar.rules[rule_id].rhs[0]
            name = decode_literal(head) if is_literal(head) else head
            if name not in allowed and ("..." not in allowed or name in _CONTEXTUAL_CONSTRUCTORS):
                continue
            if name in self.grammar.hints["fields"] and is_literal(head):
                expansions[rule_id] = self._expand_constructor(name, state.context, rule_id)
            else:
                is_clause = state.symbol == "fragment" and not is_literal(head)
                context = "fragment" if is_clause else state.context
                slots = self.grammar.slots[rule_id]
                expansions[rule_id] = tuple(self.get_state(slot, context) for slot in slots)
        return expansions

    def _expand_quantifier(self, state: _State, empty_id: int, item_id: int) -> Expansions:
        expansions = {} if state.min_count else {empty_id: state.followers[0]}
        if not state.must_be_empty:
            is_first_member = state.context == "member" and state.min_count
            item_context = "first_member" if is_first_member else state.context
            tail_constraint = state.context + "+" * (state.min_count - 1)
            children = (
                self.get_state(slot, tail_constraint if slot == state.symbol else item_context)
                for slot in self.grammar.slots[item_id]
            )
            expansions[item_id] = (*children, *state.followers[1])
        return expansions

    def _expand_constructor(self, name: str, context: str, rule_id: int) -> tuple[Hashable, ...]:
        symbols = dict(
            zip(self.grammar.hints["fields"][name], self.grammar.slots[rule_id], strict=True)
        )
        states = {}
        for field, symbol in symbols.items():
            keys = f"{context} {name}.{field}", f"{context} {field}", f"{name}.{field}", field
            constraint = next((self._fields[key] for key in keys if key in self._fields), "")
            states[field] = self.get_state(symbol, constraint)
        if name not in _DEPENDENT_FIELDS or (name, context) == ("Try", "fragment"):
            return tuple(states.values())
        field, overrides = _DEPENDENT_FIELDS[name]
        index = list(states).index(field)
        empty_case = states | {x: self.get_state(symbols[x], y) for x, y in overrides.items()}
        followers = tuple(empty_case.values())[index + 1 :], tuple(states.values())[index + 1 :]
        state = states[field]
        assert isinstance(state, _State)
        return (*tuple(states.values())[:index], state._replace(followers=followers))
