"""Fuzz each grammar reader under a memory cap, and report every traceback or hang.

    python benchmarks/parsing/fuzz_readers.py --seconds 600 --failures failures/ [GRAMMAR ...]

A mutated grammar is loaded. If it loads, programs are sampled from it, printed, mutated and
parsed. Only `GrapeError` is an acceptable failure. Each GRAMMAR adds a seed for its notation.
The timer and the memory cap need a Unix system.
"""

import argparse
import random
import re
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from grape_cli.core.errors import GrapeError
from grape_cli.grammar.formats import read_grammar
from grape_cli.grammar.sample import sample_derivations
from grape_cli.languages import load_language

# A refusal for a limit can take several seconds, such as a pattern's timeout.
HANG_SECONDS = 20
# The readers take turns, so that an interrupted run has tested all of them.
TURN_SECONDS = 2
SEEDS = {
    "lark": "start: (item _NL (_INDENT start _DEDENT)?)+\n"
    '?item.2: "a"i list{N} -> x | /b+/i | [N]~1..3\n'
    'list{x}: x ("," x)*\nN.1: ("0".."9")+ | INT\n_NL: /\\n */\n%import common.INT\n'
    '%declare _INDENT _DEDENT\n%extend item: "c"\n%override INT: "i"\n%ignore " "\n',
    "abnf": 'list = "[" item *("," [SP] item) %x5D ; note\nitem = 1*3DIGIT / %s"ab" / list\n'
    'item =/ 2%d97-99 / %b1100001.1100010 / "Go" / <prose>\n',
    "gbnf": 'root ::= "[" item ("," ws item){0,3} "]" # note\n'
    'item ::= [^a-z\\]]+ | root | "\\x41" .\n'
    "ws ::= [ \\t]* | <[1]>\n",
    "iso": 'list = "[", item, {",", item}-, "]"; (* note *)\n'
    "item = 2 * bit, [bit] | list | ? x ?;\n"
    'bit = ("0" .. "9") - "5" | "\\";\n',
    "wirth": 'list = "[" item {"," item} "]" .\nitem = bit {bit} | [list] "x"+ .\n'
    'bit = "0" | "1" .\n',
    "go": 'List = "[" Item {"," Item} "]" .\nItem = n | [List] `x` .\n'
    'n = "0" … "9" {"0" … "9"} .\n',
    "w3c": "[1] list ::= '[' item (',' item)* ']'\nitem ::= N | list?\n@terminals\n"
    "N ::= ([0-9#x41] - '5')+\n@pass #x20+\n",
    "bnf": '<list> ::= "[" <items> "]"\n<items> ::= <item> | <item> "," <items>\n'
    '<item> ::= <bit>{1,2} | {<list>} | [x]\n<bit> ::= "0" | ... | "9"\n',
    "pgen": "file: stmt* ENDMARKER\n"
    "stmt: NAME ['=' (NUMBER | STRING)+] NEWLINE [INDENT stmt+ DEDENT]\n",
    "asdl": "module M {\n e = Call(identifier f, e* args) | Num(int? n) attributes (int line)\n"
    " p = (e x, string y)\n}\n",
    "antlr4": "grammar G;\noptions { caseInsensitive = true; }\ns : e (',' e)*? EOF ;\n"
    "e : <assoc=right> e '^' e # P | {ok()}? a=ID | ~(ID | ',') ;\nID : L+ ('x' .. 'z')? ;\n"
    "fragment L : [a-c\\u0041] ;\nWS : ' ' -> skip ;\nC : '/*' .*? '*/' -> channel(HIDDEN) ;\n",
    "tree-sitter": """{"name": "g", "word": "id", "extras": [{"type": "PATTERN", "value": "\\\\s"}],
"conflicts": [["e"]], "inline": [], "externals": [], "rules": {
"s": {"type": "REPEAT", "content": {"type": "SYMBOL", "name": "e"}},
"e": {"type": "CHOICE", "members": [{"type": "SYMBOL", "name": "id"},
{"type": "PREC_LEFT", "value": 1, "content": {"type": "SEQ", "members": [
{"type": "SYMBOL", "name": "e"}, {"type": "STRING", "value": "+"},
{"type": "ALIAS", "named": true, "value": "r", "content": {"type": "SYMBOL", "name": "e"}}]}},
{"type": "IMMEDIATE_TOKEN", "content": {"type": "STRING", "value": "!"}}]},
"id": {"type": "PATTERN", "value": "[a-z]+"}}}""",
}
_FRAGMENTS = [
    *"\\\"'[]{}()<>|*+~?%#/-.,:;=!^$ \n\t0éß😀",
    "9" * 12,
    "-1",
    "null",
    "[]",
    '""',
    "\\x",
    "\\u",
]


class HangError(BaseException):
    """A case exceeded `HANG_SECONDS`. The code under test does not catch it."""


def mutate_text(text: str, rng: random.Random) -> str:
    """Replace, repeat or delete a few spans of characters or of tokens."""
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        pattern = rng.choice([r"(?s).", r'(?s)"[^"\n]*"|\w+|.', r".*\n?"])
        units = re.findall(pattern, text) or [""]
        start, source = rng.randrange(len(units)), rng.randrange(len(units))
        copied = "".join(units[source : source + rng.choice([1, 1, 2, 5])])
        inserted = rng.choice(
            [copied, copied, copied * rng.choice([2, 40]), "", rng.choice(_FRAGMENTS)]
        )
        text = "".join([*units[:start], inserted, *units[start + rng.choice([0, 1, 1, 3]) :]])
    return text


def run_case(path: Path, notation: str | None, rng: random.Random) -> None:
    with suppress(GrapeError):
        language = load_language(path, format=notation)
        derivations = sample_derivations(language.grammar, 2, 0, language.accepts_value)
        for derivation in derivations[:3]:
            program = language.render(derivation)
            for text in (program, mutate_text(program, rng)):
                with suppress(GrapeError):
                    language.render(language.parse(text))
                    language.parse_tree(text)
                    language.is_ambiguous(text)


def raise_hang_error(*_: object) -> NoReturn:
    raise HangError


def find_failure(path: Path, notation: str | None, rng: random.Random) -> str | None:
    """Return the traceback of a case that fails."""
    signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
    try:
        run_case(path, notation, rng)
    except (Exception, HangError):
        return traceback.format_exc(limit=-4)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grammars", nargs="*", type=Path)
    parser.add_argument("--seconds", type=float, default=600, help="CPU time for each reader")
    parser.add_argument("--readers", nargs="+", choices=SEEDS, default=list(SEEDS))
    parser.add_argument("--memory", type=int, default=2048, help="the memory cap in MB")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--failures", type=Path, required=True, help="a directory for failed cases")
    arguments = parser.parse_args()
    seeds = {notation: [SEEDS[notation]] for notation in arguments.readers}
    for path in arguments.grammars:
        seeds.get(read_grammar(path).format, []).append(path.read_text("utf-8"))
    arguments.failures.mkdir(parents=True, exist_ok=True)
    resource.setrlimit(resource.RLIMIT_AS, (arguments.memory * 2**20,) * 2)
    signal.signal(signal.SIGPROF, raise_hang_error)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    rng, seconds = random.Random(arguments.seed), dict.fromkeys(seeds, 0.0)
    case_counts, failure_counts = Counter[str](), Counter[str]()
    with tempfile.TemporaryDirectory() as directory, suppress(KeyboardInterrupt):
        path = Path(directory, "grammar.txt")
        while seconds[notation := min(seconds, key=seconds.__getitem__)] < arguments.seconds:
            start_time = time.process_time()
            while time.process_time() - start_time < TURN_SECONDS:
                path.write_text(text := mutate_text(rng.choice(seeds[notation]), rng), "utf-8")
                case_counts[notation] += 1
                # A tenth of the cases also test the detection of the notation.
                if report := find_failure(path, notation if rng.random() < 0.9 else None, rng):
                    failure_counts[notation] += 1
                    case_path = arguments.failures / f"{notation}-{case_counts[notation]}.txt"
                    case_path.write_text(text, "utf-8")
                    case_path.with_suffix(".log").write_text(report, "utf-8")
            seconds[notation] += time.process_time() - start_time
    for notation, duration in seconds.items():
        counts = f"{case_counts[notation]:,} cases, {failure_counts[notation]} failures"
        print(f"{notation}: {duration:.0f} CPU seconds, {counts}")
    sys.exit(bool(failure_counts))


if __name__ == "__main__":
    main()
