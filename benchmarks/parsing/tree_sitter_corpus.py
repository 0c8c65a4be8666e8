"""Compare grape with tree-sitter on the test corpora of tree-sitter grammars.

    python benchmarks/parsing/tree_sitter_corpus.py CHECKOUT...

Each CHECKOUT has `src/grammar.json` and `test/corpus`, and its `tree_sitter_NAME` package is
installed. An example counts if its expected tree has no error. Trees are compared without extras.

    same tree    grape's tree has the named nodes that the corpus expects
    no package   the same, with the package hidden from grape; in parentheses, the wrong trees
    round trip   the printed text has the same derivation and, in the package, the same nodes and
                 token texts as the example
    speed        characters per CPU second in a second pass over the examples that parse
    ratio        that speed divided by the package's
    scaling      the time for 50 copies of the longest example divided by the time for 5
"""

import argparse
import importlib
import math
import re
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from unittest import mock

import tree_sitter

from grape_cli.core.errors import ParseError
from grape_cli.languages import load_language

HEADER = re.compile(r"(?m)^={3,}([^=\r\n]*)\r?\n((?:[^=\r\n].*\n|=[^=].*\n)+)={3,}\1\r?\n")


def read_examples(corpus_directory):
    """Yield the name, program and expected S-expression of each error-free example."""
    for path in sorted(x for x in corpus_directory.rglob("*") if x.is_file()):
        parts = HEADER.split(path.read_bytes().decode(errors="replace"))
        for suffix, title, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
            dividers = list(re.finditer(rf"(?m)^-{{3,}}{re.escape(suffix)}\r?$", body))
            if not dividers or re.search(r"(?m)^:(error|skip|language|cst)", title):
                continue
            divider = max(reversed(dividers), key=lambda match: len(match[0]))
            expected = re.sub(r"(?m)^\s*;.*", "", body[divider.end() :])
            if not re.search(r"\((ERROR|MISSING|UNEXPECTED)", expected):
                program = re.sub(r"\r?\n\Z", "", body[: divider.start()])
                yield f"{path.name}: {title.splitlines()[0]}", program, expected


def list_extra_names(hints):
    """Return the node names of the extras. A hidden rule stands for its visible children."""
    rules = dict(hints["rules"])
    token_names = {token_id: name for name, token_id in hints["token_rules"].items()}
    names = set()
    pending = [["rule" if isinstance(x, str) else "token", x] for x in hints["extras"]]
    while pending:
        match pending.pop():
            case "token", token_id:
                names.add(token_names.get(token_id, hints["tokens"][token_id]["terminal"]))
            case "meta", {"alias": [name, _]}, _:
                names.add(name)
            case "rule", name:
                pending += [rules[name]] if name[0] == "_" and name not in names else []
                names.add(name)
            case _, *items:
                pending += [item for item in items if isinstance(item, list)]
    return names


def normalize_expected(expected, extra_names):
    """Return the parentheses and node names of an S-expression, without fields and extras."""
    stack = [[]]
    for item in re.findall(r"\(\s*\w+|\)", expected):
        if item != ")":
            stack.append([item[1:].strip()])
        elif (node := stack.pop())[0] not in extra_names:
            stack[-1] += [*node, ")"]
    return stack[0]


def list_named_nodes(language, program, extra_names):
    """Return grape's tree in the form of `normalize_expected`, with aliases and hidden rules."""
    names, supertypes = language.automaton.table.names, language.hints["supertypes"]
    names = names | {x: language.tokens[x]["terminal"] for x in language.hints["externals"]}
    items, pending = [], [(language.parse_productions(program), None)]
    while pending:
        tree, alias = pending.pop()
        if tree is None:
            items.append(")")
            continue
        name = names.get(tree[0]) or "_"
        name, is_named = alias or (name, name[0] != "_" and name not in supertypes)
        if is_named and name in extra_names:
            continue
        if is_named:
            items.append(name)
            pending.append((None, None))
        if tree[1]:
            pending += reversed(list(zip(tree[3], (x.alias for x in tree[1].steps), strict=True)))
    return items or [language.grammar.start, ")"]  # An empty root has no production.


def list_package_nodes(parser, program, extra_names):
    items, pending = [], [parser.parse(program.encode()).root_node]
    while pending:
        node = pending.pop()
        children = [x for x in node.children if x.type not in extra_names]
        is_token = not node.child_count and node.parent
        items.append((node.type, node.text.strip() if is_token else len(children), node.has_error))
        pending += reversed(children)
    return items


def compare_tree(language, program, expected, extra_names):
    try:
        actual = list_named_nodes(language, program, extra_names)
    except ParseError as error:
        return f"rejected: {error}"
    return "same" if actual == normalize_expected(expected, extra_names) else "wrong"


def check_round_trip(language, parser, program, extra_names):
    try:
        printed = language.render(derivation := language.parse(program))
        is_same = language.parse(printed) == derivation
    except ParseError:
        return False
    actual, expected = (list_package_nodes(parser, x, extra_names) for x in (printed, program))
    return is_same and actual == expected


def measure_speed(parse, programs):
    start = time.process_time()
    for program in programs:
        parse(program)
    return sum(map(len, programs)) / (time.process_time() - start)


def measure_scaling(language, programs):
    for program in sorted(programs, key=len, reverse=True):
        with suppress(ParseError):
            _, short, long = (
                measure_speed(language.parse, [f"{program}\n" * x]) for x in (2, 5, 50)
            )
            return 10 * short / long
    return math.nan


def measure_checkout(checkout, is_verbose):
    language, isolated = (load_language(checkout / "src/grammar.json") for _ in range(2))
    module = importlib.import_module(language.package_name)
    parser = tree_sitter.Parser(tree_sitter.Language(module.language()))
    hints = language.hints
    extra_names = list_extra_names(hints)
    counts, programs = Counter(), []
    for name, program, expected in read_examples(checkout / "test/corpus"):
        outcome = compare_tree(language, program, expected, extra_names)
        with mock.patch.dict(sys.modules, {language.package_name: None}):
            isolated_outcome = compare_tree(isolated, program, expected, extra_names)
        is_stable = check_round_trip(language, parser, program, extra_names)
        counts.update(
            examples=1,
            same=outcome == "same",
            stable=is_stable,
            isolated_same=isolated_outcome == "same",
            isolated_wrong=isolated_outcome == "wrong",
        )
        if outcome in ("same", "wrong"):
            programs.append(program)
        if is_verbose and not (outcome == "same" and is_stable and isolated_outcome != "wrong"):
            details = f"{outcome}; round trip: {is_stable}; no package: {isolated_outcome[:8]}"
            print(f"{name}: {details}", file=sys.stderr)
    speed = measure_speed(language.parse, programs)
    package_speed = measure_speed(lambda program: parser.parse(program.encode()), programs)
    print(
        f"| {hints['name']} | {counts['examples']} | {counts['same']} | {counts['stable']} "
        f"| {counts['isolated_same']} ({counts['isolated_wrong']}) | {speed:,.0f} "
        f"| {speed / package_speed:.3f} | {measure_scaling(language, programs):.1f} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("checkouts", nargs="+", type=Path, metavar="CHECKOUT")
    parser.add_argument("--verbose", action="store_true", help="list the examples that differ")
    arguments = parser.parse_args()
    print("| Grammar | Examples | Same tree | Round trip | No package | Speed | Ratio | Scaling |")
    print("| --- |" + " ---: |" * 7)
    for checkout in arguments.checkouts:
        measure_checkout(checkout, arguments.verbose)


if __name__ == "__main__":
    main()
