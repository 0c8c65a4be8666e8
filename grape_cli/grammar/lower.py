"""Lower groups, optionals and repeats to BNF rules. The output size is linear in the input size.

    x? -> ε | x        x* -> ε | x x*        x+ -> x x*

A helper non-terminal is named after its content, so reordering rules does not change its name.
"""

import hashlib
from collections.abc import Iterable, Iterator

from grape_cli.core import limits
from grape_cli.core.errors import GrapeError, build_unknown_name_error
from grape_cli.grammar.expr import (
    Choice,
    Except,
    Expr,
    GrammarSource,
    Literal,
    Pattern,
    Ref,
    Repeat,
    Sequence,
)
from grape_cli.grammar.rules import (
    Grammar,
    Rule,
    SourceLocation,
    Terminal,
    is_literal,
    quote_literal,
)

Body = tuple[str, ...]
# A non-terminal and the right-hand side of each of its rules.
_Definition = tuple[str, list[Body]]
MAX_NAME_LENGTH = 48


def lower_grammar(source: GrammarSource, start: str, lowering: "Lowering | None" = None) -> Grammar:
    """Pass `lowering` to extend it, or to look up the symbols of an expression afterwards."""
    if start not in source.definitions:
        raise build_unknown_name_error("start symbol", start, source.definitions)
    lowering = lowering or Lowering(source)
    # Every definition is counted before any rule is built, so exceeding the limit fails early.
    lowered = {name: lowering.lower_definition(name) for name in source.definitions}
    rules: list[Rule] = []
    helpers: list[str] = []
    for name, (bodies, helper_batches) in lowered.items():
        rules += [Rule(name, body) for body in bodies]
        for batch in helper_batches:
            for helper, helper_bodies in batch:
                helpers.append(helper)
                rules += [Rule(helper, body) for body in helper_bodies]
    source_names = [source.written_as.get(name, name) for name in source.definitions]
    return Grammar(
        start=start,
        rules=tuple(rules),
        terminals=lowering.terminals,
        ignore=tuple(source.ignore),
        defined=tuple(dict.fromkeys(source_names if source.defined is None else source.defined)),
        undefined=tuple(lowering.undefined),
        helpers=tuple(helpers),
        written_as=source.written_as,
        source_locations=source.source_locations
        | {name: location for name, location in lowering.undefined.items() if location},
        format=source.format,
        notes=tuple(dict.fromkeys(source.notes)),
        hints=source.hints,
        inlined=tuple(source.inlined),
    )


def _truncate_name(name: str, content: str) -> str:
    if len(name) <= MAX_NAME_LENGTH:
        return name
    digest = hashlib.sha256(content.encode(errors="backslashreplace")).hexdigest()[:8]
    return f"{name[: MAX_NAME_LENGTH - 10]}…{digest}"


def _format_optional_name(name: str, max_count: int) -> str:
    return f"{name}?" if max_count == 1 else f"{name}{{0,{max_count}}}"


def _generate_optionals(name: str, bodies: list[Body], counts: range) -> Iterator[_Definition]:
    """Yield `x{0,n} -> ε | x x{0,n-1}` for each n in `counts`."""
    for count in counts:
        tail = (_format_optional_name(name, count - 1),) if count > 1 else ()
        yield _format_optional_name(name, count), [(), *(body + tail for body in bodies)]


class Lowering:
    def __init__(self, source: GrammarSource) -> None:
        self.source = source
        self.current_name = ""
        self.rule_count = 0
        # The helpers that the current definition adds. A batch can be a generator.
        self.helper_batches: list[Iterable[_Definition]] = []
        # The helpers that have been returned as symbols.
        self.helper_names: set[str] = set()
        # For each name x, the largest n for which `x{0,n}` is defined.
        self.max_optional_counts: dict[str, int] = {}
        self.terminals: dict[str, Terminal] = {}
        self.undefined: dict[str, SourceLocation | None] = {}

    def build_error(self, reason: str) -> GrapeError:
        location = self.source.source_locations.get(self.current_name)
        prefix = f"{location}: " if location else ""
        return GrapeError(f"{prefix}rule {self.current_name!r}: {reason}")

    def lower_definition(self, name: str) -> tuple[list[Body], list[Iterable[_Definition]]]:
        self.current_name, self.helper_batches = name, []
        bodies = self.lower_alternatives(self.source.definitions[name])
        self.count_rules(len(bodies))
        return bodies, self.helper_batches

    def lower_alternatives(self, expr: Expr) -> list[Body]:
        if isinstance(expr, Choice):
            # Explicit loops here and below: generators would double the recursion depth.
            bodies: list[Body] = []
            for alternative in expr.alternatives:
                bodies += self.lower_alternatives(alternative)
            return list(dict.fromkeys(bodies))
        if isinstance(expr, Sequence) and len(expr.items) == 1:
            return self.lower_alternatives(expr.items[0])
        return [self.lower_expr(expr)]

    def lower_expr(self, expr: Expr) -> Body:
        match expr:
            case Literal(""):
                return ()
            case Literal(text, ignore_case, priority):
                if ignore_case or priority:
                    self.terminals[quote_literal(text)] = Terminal(None, priority, ignore_case)
                return (quote_literal(text),)
            case Pattern(regex, _, priority):
                printable_regex = regex if regex.isprintable() else repr(regex)[1:-1]
                name = f"/{_truncate_name(printable_regex, regex)}/"
                self.terminals[name] = Terminal(regex, priority)
                return (name,)
            case Ref():
                return self.lower_reference(expr)
            case Sequence(items):
                body: list[str] = []
                for item in items:
                    body += self.lower_expr(item)
                    self.check_symbol_count(len(body))
                return tuple(body)
            case Except(item):
                return self.lower_expr(item)
            case Choice():
                bodies = self.lower_alternatives(expr)
                if len(bodies) == 1:
                    return bodies[0]
                return (self.define_helper(self.build_helper_name(bodies), bodies),)
            case Repeat():
                return self.lower_repeat(expr)

    def lower_reference(self, ref: Ref) -> Body:
        if ref.name not in self.source.definitions:
            terminal = self.source.terminals.get(ref.name)
            if isinstance(terminal, Literal):
                return self.lower_expr(terminal)
            if terminal is None:
                self.undefined.setdefault(ref.name, ref.location)
            self.terminals[ref.name] = terminal or Terminal()
        return (ref.name,)

    def lower_repeat(self, repeat: Repeat) -> Body:
        min_count, max_count = repeat.min_count, repeat.max_count
        if (count := max(min_count, max_count or 0)) > limits.MAX_REPEAT_COUNT:
            raise self.build_error(
                f"the repeat count {count:,} exceeds the limit of {limits.MAX_REPEAT_COUNT:,}"
            )
        if max_count is not None and max_count < min_count:
            raise self.build_error(
                f"the minimum repeat count {min_count} exceeds the maximum {max_count}"
            )
        bodies = self.lower_alternatives(repeat.item)
        if () in bodies:
            min_count = 0
            bodies.remove(())
        if not bodies:
            return ()
        name = self.build_helper_name(bodies)
        tail: Body = ()
        if max_count is None:
            star = f"{name}*"
            tail = (self.define_helper(star, [(), *((*body, star) for body in bodies)]),)
            if min_count == 1:
                return (self.define_helper(f"{name}+", [body + tail for body in bodies]),)
        if min_count or (max_count or 0) > 1:
            bodies = [(name if bodies == [(name,)] else self.define_helper(name, bodies),)]
        if max_count is not None and max_count > min_count:
            tail = (self.define_optionals(name, bodies, max_count - min_count),)
        self.check_symbol_count(len(bodies[0]) * min_count)
        return bodies[0] * min_count + tail

    def count_rules(self, added_count: int) -> None:
        self.rule_count += added_count
        if self.rule_count > limits.MAX_RULE_COUNT:
            raise self.build_error(
                f"the grammar exceeds the limit of {limits.MAX_RULE_COUNT:,} rules after lowering"
            )

    def check_symbol_count(self, symbol_count: int) -> None:
        if symbol_count > limits.MAX_RULE_COUNT:
            raise self.build_error(
                f"an alternative exceeds the limit of {limits.MAX_RULE_COUNT:,} symbols"
            )

    def build_helper_name(self, bodies: list[Body]) -> str:
        """A single source name is shared between rules; other content gets its rule as a prefix."""
        content = " | ".join(" ".join(body) or "ε" for body in bodies)
        if bodies == [(content,)] and not is_literal(content) and content not in self.helper_names:
            return content
        unprefixed_content = content.replace(f"{self.current_name}.(", "(")
        return f"{self.current_name}.({_truncate_name(unprefixed_content, content)})"

    def define_helper(self, name: str, bodies: list[Body]) -> str:
        if name not in self.helper_names:
            self.count_rules(len(bodies))
            self.helper_names.add(name)
            self.helper_batches.append([(name, bodies)])
        return name

    def define_optionals(self, name: str, bodies: list[Body], max_count: int) -> str:
        """Define `name{0,n}` for n up to `max_count`, in constant time, and return the last."""
        if counts := range(self.max_optional_counts.get(name, 0) + 1, max_count + 1):
            self.count_rules(len(counts) * (len(bodies) + 1))
            self.max_optional_counts[name] = max_count
            self.helper_batches.append(_generate_optionals(name, bodies, counts))
        self.helper_names.add(helper := _format_optional_name(name, max_count))
        return helper
