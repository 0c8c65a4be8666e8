"""The definitions of a Lark grammar: overriding, extending, importing and expanding them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from grape_cli.core.errors import GrapeError
from grape_cli.grammar.expr import (
    Choice,
    Expr,
    GrammarSource,
    Literal,
    Pattern,
    Ref,
    build_choice,
    build_sequence,
    get_alternatives,
    rewrite_expr,
    walk_expr,
)
from grape_cli.grammar.formats.start_symbol import find_reachable_names
from grape_cli.grammar.rules import SourceLocation, quote_literal

# The total node count of all template instances, and the name length of one instance.
MAX_INSTANCE_NODES = 200_000
MAX_INSTANCE_NAME_LENGTH = 1000


@dataclass(frozen=True)
class TemplateCall(Ref):
    arguments: tuple[Expr, ...] = ()


@dataclass(frozen=True)
class Annotation(Literal):
    """An empty literal that ends an alternative, and carries its properties through rewriting."""

    alias: str = ""
    # Lark tries the alternatives of the latest `%extend` first. They have the lowest rank.
    rank: int = 0


class Definition(NamedTuple):
    name: str
    location: SourceLocation
    # None for a name that is only declared.
    body: Expr | None
    is_token: bool = True
    parameters: tuple[str, ...] = ()
    priority: int = 0


def list_nodes(expr: Expr | None) -> list[Expr]:
    """Return every node of `expr`, including those in template arguments."""
    nodes = list(walk_expr(expr)) if expr else []
    for node in nodes:
        if isinstance(node, TemplateCall):
            nodes += node.arguments
    return nodes


def annotate_alternatives(body: Expr, annotation: Annotation) -> Expr:
    alternatives = [build_sequence([item, annotation]) for item in get_alternatives(body)]
    return Choice(tuple(alternatives)) if len(alternatives) > 1 else alternatives[0]


class DefinitionTable:
    """Applies `%override` and `%extend`. Extensions are merged once, to keep the time linear."""

    def __init__(self) -> None:
        self.definitions: dict[str, Definition] = {}
        self.extended_bodies: dict[str, list[Expr]] = {}

    def snapshot_tokens(self, names: set[str]) -> None:
        """Bind the tokens so far to the current definitions of `names`, as Lark's import does."""
        tokens = {name: x for name, x in self.definitions.items() if x.is_token and x.body}
        copies = {name: f"{name}__imported" for name in tokens if name in names}

        def rename_node(node: Expr) -> Expr:
            if isinstance(node, Ref):
                return replace(node, name=copies.get(node.name, node.name))
            return node

        for name, token in tokens.items() if copies else ():
            assert token.body
            self.definitions[name] = token._replace(body=rewrite_expr(token.body, rename_node))
        for name, copy_name in copies.items():
            self.definitions[copy_name] = self.definitions[name]._replace(name=copy_name)

    def add_definition(self, directive: str, definition: Definition) -> None:
        name, location = definition.name, definition.location
        previous = self.definitions.get(name)
        if previous and not directive:
            raise GrapeError(f"{location}: {name!r} is already defined at {previous.location}")
        if directive and not previous:
            raise GrapeError(f"{location}: cannot {directive} {name!r}, which is not defined yet")
        if previous and directive == "%extend":
            if (
                not (previous.body and definition.body)
                or previous.parameters != definition.parameters
            ):
                raise GrapeError(f"{location}: {name!r} needs a body with the same parameters")
            bodies = self.extended_bodies.setdefault(name, [previous.body])
            bodies.append(definition.body)
            if not definition.is_token:
                bodies[-1] = annotate_alternatives(bodies[-1], Annotation("", rank=-len(bodies)))
        else:
            self.definitions[name] = definition
            self.extended_bodies.pop(name, None)

    def merge_extensions(self) -> dict[str, Definition]:
        return self.definitions | {
            name: self.definitions[name]._replace(body=build_choice(bodies))
            for name, bodies in self.extended_bodies.items()
        }


def import_definitions(
    exported: dict[str, Definition], aliases: dict[str, str], module: tuple[str, ...]
) -> list[Definition]:
    """Return the definitions in `aliases`, and their dependencies prefixed with `module`."""

    def qualify_name(name: str) -> str:
        prefix = "_" * name.startswith("_")
        return aliases.get(name) or f"{prefix}{'__'.join(module)}__{name.removeprefix('_')}"

    def qualify_node(node: Expr) -> Expr:
        if isinstance(node, TemplateCall):
            node = replace(node, arguments=tuple(map(qualify_node, node.arguments)))
        return replace(node, name=qualify_name(node.name)) if isinstance(node, Ref) else node

    references = {
        name: [node.name for node in list_nodes(definition.body) if isinstance(node, Ref)]
        for name, definition in exported.items()
    }
    required_names = find_reachable_names(references, aliases)
    return [
        definition._replace(
            name=qualify_name(name),
            body=definition.body and rewrite_expr(definition.body, qualify_node),
            parameters=tuple(map(qualify_name, definition.parameters)),
        )
        for name, definition in exported.items()
        if name in required_names
    ]


class TemplateExpander:
    """Adds the rules to `source`, and one more rule for each distinct template call."""

    def __init__(self, definitions: dict[str, Definition], source: GrammarSource) -> None:
        self.definitions, self.source = definitions, source
        self.queue: list[tuple[str, Definition, dict[str, Expr]]] = [
            (name, definition, {})
            for name, definition in definitions.items()
            if not (definition.is_token or definition.parameters)
        ]
        self.bindings: dict[str, Expr] = {}

    def expand_rules(self) -> None:
        node_count = 0
        for name, definition, bindings in self.queue:
            self.bindings = bindings
            assert definition.body
            node_count += len(list_nodes(definition.body)) if bindings else 0
            if node_count > MAX_INSTANCE_NODES or (
                bindings and len(name) > MAX_INSTANCE_NAME_LENGTH
            ):
                raise GrapeError(
                    f"{definition.location}: expanding template {definition.name!r} exceeds the "
                    f"limit of {MAX_INSTANCE_NODES:,} symbols in all instances, or of "
                    f"{MAX_INSTANCE_NAME_LENGTH:,} characters in an instance's name"
                )
            self.source.definitions[name] = rewrite_expr(definition.body, self.resolve_node)

    def resolve_node(self, node: Expr, is_argument: bool = False) -> Expr:
        if not isinstance(node, Ref):
            return node
        target = self.bindings.get(node.name, node)
        template = self.definitions.get(target.name) if isinstance(target, Ref) else None
        arity = len(template.parameters) if template else 0
        if not isinstance(node, TemplateCall) and (is_argument or not arity):
            return target
        arguments = [
            self.resolve_node(argument, is_argument=True)
            for argument in (node.arguments if isinstance(node, TemplateCall) else ())
        ]
        if not template or not arity:
            raise GrapeError(f"{node.location}: {node.name!r} is not defined as a template")
        if len(arguments) != arity:
            reason = f"template {template.name!r} takes {arity} arguments, not {len(arguments)}"
            raise GrapeError(f"{node.location}: {reason}")
        name = f"{template.name}{{{','.join(map(_format_argument, arguments))}}}"
        if name not in self.source.written_as:
            self.source.written_as[name] = template.name
            self.source.source_locations[name] = template.location
            bindings = dict(zip(template.parameters, arguments, strict=True))
            self.queue.append((name, template, bindings))
        return Ref(name, node.location)


def _format_argument(argument: Expr) -> str:
    if isinstance(argument, Literal):
        return quote_literal(argument.text) + "i" * argument.ignore_case
    assert isinstance(argument, Ref | Pattern)
    return argument.name if isinstance(argument, Ref) else f"/{argument.regex}/"
