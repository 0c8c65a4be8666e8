"""Compare grape with Lark's Earley and LALR parsers: agreement of the trees, and CPU time.

    python benchmarks/parsing/lark_comparison.py grammars/demo.lark my.lark --count 100

The programs are sampled from each grammar, unless `--programs` names files. A program counts if
Lark accepts it. Times exclude building the parsers, which is reported separately.
"""

import argparse
import random
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from lark import Lark, LarkError
from lark.indenter import PythonIndenter

from grape_cli.core.errors import GrapeError, ParseError
from grape_cli.grammar.sample import sample_derivations
from grape_cli.languages import load_language
from grape_cli.languages.base import Language


def load_peer(path: Path, language: Language, parser_name: str) -> Lark:
    options: dict = {"parser": parser_name, "start": language.grammar.start}
    if "indentation" in language.grammar.hints:
        options["postlex"] = indenter = PythonIndenter()
        indenter.INDENT_type, indenter.DEDENT_type, indenter.NL_type = language.grammar.hints[
            "indentation"
        ]
    uses_regex_module = r"\p{" in path.read_text("utf-8")
    return Lark.open(str(path), keep_all_tokens=True, regex=uses_regex_module, **options)


def keep_rule_nodes(peer: Lark) -> None:
    """Make `peer` return grape's form of a tree: every rule, under its own name."""

    def build_node(name: str, children: list) -> list:
        node: list = [name]
        for child in children:
            if isinstance(child, list):
                node += child[1:] if child[0].startswith("__") else [child]
            elif not child.type.endswith("DENT") or child.strip():
                node.append(str(child))
        return node

    for rule in peer.rules:
        name = rule.options.template_source or rule.origin.name
        peer._callbacks[rule] = partial(build_node, str(name))


def sample_programs(language: Language, count: int, seed: int) -> list[str]:
    derivations = sample_derivations(language.grammar, count, seed, language.accepts_value)
    return [language.render(x) for x in random.Random(seed).sample(derivations, count)]


def parse_all(parse: Callable, programs: list[str]) -> tuple[list, list[float]]:
    """Return each program's result, or None if it is rejected, and its CPU seconds."""
    results, durations = [], []
    for program in programs:
        start_time, result = time.process_time(), None
        # Lark raises the others on a declared token, a final comment and an unmatched bracket.
        with suppress(LarkError, ParseError, KeyError, IndexError, AssertionError):
            result = parse(program)
        results.append(result)
        durations.append(time.process_time() - start_time)
    return results, durations


def compare_grammar(path: Path, arguments: argparse.Namespace) -> None:
    language = load_language(path, arguments.start)
    programs = [x.read_text("utf-8") for x in arguments.programs] or sample_programs(
        language, arguments.count, arguments.seed
    )
    start_time = time.process_time()
    language = load_language(path, arguments.start, arguments.format)
    parse_all(language.parse, [""])
    print(f"{path.name}: grape builds in {time.process_time() - start_time:.2f} s")
    _, durations = parse_all(language.parse, programs)
    trees, _ = parse_all(language.parse_tree, programs)
    peer_trees = []
    for parser_name in arguments.parsers:
        start_time = time.process_time()
        try:
            peer = load_peer(path, language, parser_name)
        except LarkError as error:
            print(f"  {parser_name}: Lark refuses the grammar: {str(error)[:40]}")
            continue
        build_seconds = time.process_time() - start_time
        _, peer_durations = parse_all(peer.parse, programs)
        keep_rule_nodes(peer)
        expected, _ = parse_all(peer.parse, programs)
        peer_trees.append(expected)
        accepted = [index for index, tree in enumerate(expected) if tree]
        different = [index for index in accepted if trees[index] != expected[index]]
        extra_count = sum(bool(x and not y) for x, y in zip(trees, expected, strict=True))
        speedup = sum(peer_durations[x] for x in accepted) / (
            sum(durations[x] for x in accepted) or 1
        )
        print(
            f"  {parser_name}: {len(accepted) - len(different)} of {len(accepted)} trees equal, "
            f"{extra_count} accepted only by grape, {speedup:.1f}x as fast, "
            f"Lark builds in {build_seconds:.2f} s"
        )
        for index in sorted(different, key=lambda x: len(programs[x]))[: arguments.show]:
            print(f"    {programs[index]!r}\n      {expected[index]}\n      {trees[index]}")
    outcomes = [
        tree in expected
        for tree, *expected in zip(trees, *peer_trees, strict=True)
        if any(expected)
    ]
    print(f"  either parser: {sum(outcomes)} of {len(outcomes)} trees equal")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grammars", nargs="+", type=Path)
    parser.add_argument("--programs", nargs="+", type=Path, default=[])
    parser.add_argument("--parsers", nargs="+", default=["earley", "lalr"])
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--start")
    parser.add_argument("--format", help="lark-earley or lark-lalr")
    parser.add_argument("--show", type=int, default=0, help="differences to print")
    arguments = parser.parse_args()
    for path in arguments.grammars:
        try:
            compare_grammar(path, arguments)
        except GrapeError as error:
            print(f"{path.name}: {error}")


if __name__ == "__main__":
    main()
