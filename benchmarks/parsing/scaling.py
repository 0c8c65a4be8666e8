"""Measure how parse time grows on unambiguous grammars. A ratio of 10 is linear.

python benchmarks/parsing/scaling.py --items 500
"""

import argparse
import tempfile
import time
from pathlib import Path

from grape_cli.languages import load_language

_LARK_TOKENS = '\nN: /[0-9]+/\n%ignore " "\n'
# For each file name: the grammar, and a program as its prefix, repeated item and suffix.
CASES = {
    "list.lark": ('start: "[" N ("," N)* ","? "]"' + _LARK_TOKENS, "[", "12, ", "]"),
    "right-recursion.lark": ('start: N rest\nrest: ("," start)?' + _LARK_TOKENS, "", "12, ", "1"),
    "not-lr.lark": (
        'start: (a "x" ";" | b "x" "!")+\na: N\nb: N' + _LARK_TOKENS,
        "",
        "1 x ! ",
        "",
    ),
    "indentation.lark": (
        "start: (N _NL (_INDENT start _DEDENT)?)+\n_NL: /\\n */\n%declare _INDENT _DEDENT"
        + _LARK_TOKENS,
        "",
        "1\n  2\n    3\n",
        "",
    ),
    "list.gbnf": ('root ::= item ("," root)?\nitem ::= [a-z]+ [ ]*', "", "abc ,", "z"),
    "overlap.gbnf": ('root ::= ([a-z]+ "s" " ")+', "", "glasses ", ""),
    "free-text.gbnf": ('root ::= [^!]* "end"', "", "some text ", "end"),
    "headers.abnf": ('m = *(1*ALPHA ":" *(VCHAR / SP) CRLF) CRLF', "", "Host: a b\r\n", "\r\n"),
    "list.ebnf": ('s = "[", {n, ","}, "]"; n = d, {d}; d = "0" .. "9";', "[", "12, ", "]"),
}


def measure_seconds(path: Path, program: str) -> float:
    """Return the best of three CPU times. The language caches its last program."""
    language, durations = load_language(path), []
    for _ in range(3):
        language.parse("".join(CASES[path.name][1:]))
        start_time = time.process_time()
        language.parse(program)
        durations.append(time.process_time() - start_time)
    return min(durations)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=500, help="items in the smaller program")
    item_count = parser.parse_args().items
    with tempfile.TemporaryDirectory() as directory:
        for name, (grammar, prefix, item, suffix) in CASES.items():
            (path := Path(directory, name)).write_text(grammar + "\n")
            small, large = (
                measure_seconds(path, prefix + item * count + suffix)
                for count in (item_count, 10 * item_count)
            )
            print(
                f"{name}: {small * 1000:.1f} ms, {large * 1000:.1f} ms, ratio {large / small:.1f}"
            )


if __name__ == "__main__":
    main()
