"""Compare trees and speed with ANTLR 4, on the examples of antlr/grammars-v4.

python -m benchmarks.parsing.antlr antlr-4.13.2-complete.jar grammars-v4 --speed 30

It needs a JDK, and for `--speed` the package antlr4-python3-runtime.
"""

import argparse
import importlib
import random
import runpy
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from itertools import compress
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.parsing.antlr_corpus import (
    JAVA_COMMAND,
    Suite,
    find_suites,
    read_example,
    run_interpreter,
)
from grape_cli.core.errors import GrapeError, ParseError
from grape_cli.grammar.formats.antlr import CODE_NOTES
from grape_cli.languages import load_language
from grape_cli.languages.base import Language


def compare_example(language: Language, program: str, expected_tree: Any) -> list[str]:
    """Return the names of the checks that `program` passes."""
    try:
        tree = language.parse_tree(program)
    except ParseError:
        return [] if expected_tree else ["rejected by both"]
    passed = ["parsed", "equal trees"] if tree == expected_tree else ["parsed"]
    derivation = language.parse(program)
    try:
        is_stable = language.parse(language.render(derivation)) == derivation
    except ParseError:
        is_stable = False
    return passed + ["round trips"] * is_stable


def compare_suite(suite: Suite, expected_trees: list[Any]) -> Counter[str]:
    counts = Counter({"grammars": 1, "ANTLR timeouts": expected_trees.count(False)})
    counts["ANTLR trees"] = sum(map(bool, expected_trees))
    counts["rejected by ANTLR"] = expected_trees.count(None)
    try:
        language = load_language(suite.grammar_path, suite.start)
        for path, expected_tree in zip(suite.example_paths, expected_trees, strict=True):
            if expected_tree is False:
                continue
            counts.update(passed := compare_example(language, read_example(path), expected_tree))
            if not {"equal trees", "rejected by both"} & set(passed):
                print(f"differs: {path}", file=sys.stderr)
            elif "parsed" in passed and "round trips" not in passed:
                print(f"does not round-trip: {path}", file=sys.stderr)
    except GrapeError as error:
        print(f"refused: {suite.name}: {error}", file=sys.stderr)
    return counts


def load_generated_parser(jar_path: Path, suite: Suite) -> Callable[[str], Any]:
    """Generate the Python parser of `suite`, and return a function that builds a parse tree."""
    runtime = importlib.import_module("antlr4")
    name = suite.grammar_path.stem
    lexer_name = suite.lexer_path.stem if suite.lexer_path else f"{name}Lexer"
    parser_name = name if suite.lexer_path else f"{name}Parser"
    with tempfile.TemporaryDirectory() as directory:
        paths = [str(path) for path in (suite.lexer_path, suite.grammar_path) if path]
        options = ["-Dlanguage=Python3", "-no-listener", "-Xexact-output-dir", "-o", directory]
        command = [*JAVA_COMMAND, "-jar", str(jar_path), *options, *paths]
        subprocess.run(command, check=True, capture_output=True)
        lexer_class, parser_class = (
            runpy.run_path(f"{directory}/{x}.py")[x] for x in (lexer_name, parser_name)
        )

    def parse_program(program: str) -> Any:
        parser = parser_class(runtime.CommonTokenStream(lexer_class(runtime.InputStream(program))))
        return getattr(parser, suite.start)()

    return parse_program


def measure_passes(parse_program: Callable[[str], Any], programs: list[str]) -> list[float]:
    """Return the CPU seconds of two passes. Both parsers fill their caches in the first."""
    durations = []
    for _ in range(2):
        start_time = time.process_time()
        for program in programs:
            parse_program(program)
        durations.append(time.process_time() - start_time)
    return durations


def compare_speed(jar_path: Path, results: list[tuple[Suite, list[Any]]], count: int) -> None:
    """Time a seeded sample of the grammars that need no code in a target language."""
    rows = []
    for suite, trees in random.Random(0).sample(results, len(results)):
        if len(rows) == count:
            break
        language = load_language(suite.grammar_path, suite.start)
        programs = list(map(read_example, compress(suite.example_paths, trees)))
        if not programs or any(
            x.startswith((*CODE_NOTES.values(),)) for x in language.grammar.notes
        ):
            continue
        try:
            peer_seconds = measure_passes(load_generated_parser(jar_path, suite), programs)
        except (subprocess.CalledProcessError, AttributeError, SyntaxError) as error:
            print(f"no Python parser: {suite.name}: {type(error).__name__}", file=sys.stderr)
            continue
        own_seconds = measure_passes(language.parse, programs)
        rows.append(row := list(zip(peer_seconds, own_seconds, strict=True)))
        print(suite.name, *(f"{peer / own:.1f}x" for peer, own in row), file=sys.stderr)
    for title, pairs in zip(("first pass", "second pass"), zip(*rows, strict=True), strict=False):
        ratios = [peer / own for peer, own in pairs]
        peer_total, own_total = map(sum, zip(*pairs, strict=True))
        print(
            f"{title}, {len(rows)} grammars: ANTLR {peer_total:.2f} s, grape {own_total:.2f} s, "
            f"{peer_total / own_total:.1f}x; "
            f"median {median(ratios):.1f}x, minimum {min(ratios):.1f}x"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jar", type=Path, help="ANTLR's complete jar")
    parser.add_argument("grammars", type=Path, help="a checkout of antlr/grammars-v4")
    parser.add_argument("--split", choices=("dev", "held-out"), help="default: both")
    parser.add_argument("--examples", type=int, default=8, help="the most examples per grammar")
    parser.add_argument("--speed", type=int, default=0, help="time this many grammars instead")
    parser.add_argument("--cache", type=Path, help="a directory that keeps ANTLR's trees")
    arguments = parser.parse_args()
    sys.setrecursionlimit(20_000)  # for comparing trees, and for ANTLR's runtime
    suites = list(find_suites(arguments.grammars, arguments.examples))
    suites = [suite for suite in suites if arguments.split in (None, suite.split)]
    with tempfile.TemporaryDirectory() as directory:
        outputs = run_interpreter(arguments.jar, suites, arguments.cache or Path(directory))
    results = [(suite, trees) for suite, trees in zip(suites, outputs, strict=True) if trees]
    print(f"ANTLR loads {len(results)} of {len(suites)} grammars")
    if arguments.speed:
        compare_speed(arguments.jar, results, arguments.speed)
        return
    totals: dict[str, Counter[str]] = {}
    for suite, trees in results:
        totals.setdefault(suite.split, Counter()).update(compare_suite(suite, trees))
    for split, counts in totals.items():
        print(f"{split}: {', '.join(f'{name} {count:,}' for name, count in counts.items())}")


if __name__ == "__main__":
    main()
