"""Seeded synthetic inputs of any size, on which nothing in grape was tuned."""

import random
from pathlib import Path

AUTOMATION_GRAMMAR_PATH = Path("rules.lark")
_AUTOMATION_GRAMMAR = """
start: "when" test ("and" test)* "then" action (";" action)*
test: NAME ">" NUMBER | NAME "<" NUMBER | NAME "is" STRING | "not" "(" test ")"
action: "set" NAME "=" NUMBER | "notify" STRING | "stop" NAME
NAME: /[a-z]+_[a-z]+/
NUMBER: /[0-9]+/
STRING: /"[^"]*"/
%ignore " "
"""
_ANTLR_AUTOMATION_GRAMMAR = """
grammar Rules;
start: 'when' test ('and' test)* 'then' action (';' action)* EOF;
test: NAME '>' NUMBER | NAME '<' NUMBER | NAME 'is' STRING | 'not' '(' test ')';
action: 'set' NAME '=' NUMBER | 'notify' STRING | 'stop' NAME;
NAME: [a-z]+ '_' [a-z]+;
NUMBER: [0-9]+;
STRING: '"' ~'"'* '"';
SPACE: ' ' -> skip;
"""
_CONDITION_TEMPLATES = [
    ("{0} exceeds {1}", "{0} > {1}"),
    ("{0} falls below {1}", "{0} < {1}"),
    ("{0} reads {2}", '{0} is "{2}"'),
    ("{0} is at most {1}", "not ({0} > {1})"),
]
_ACTION_TEMPLATES = [
    ("make {0} {1}", "set {0} = {1}"),
    ("say {2}", 'notify "{2}"'),
    ("halt {0}", "stop {0}"),
]
_FUNCTION_TEMPLATE = "def find_{0}(self, {1}):\n    return [x for x in self.{0} if x.key == {1}]\n"
FUNCTIONS_PER_FILE = 20


def _generate_word(rng: random.Random) -> str:
    return "".join(rng.choice("bdfklmnprst") + rng.choice("aeiou") for _ in range(2))


def generate_pairs(pair_count: int, seed: int = 0) -> list[tuple[str, str]]:
    """Return home automation requests, with their programs in `_AUTOMATION_GRAMMAR`."""
    rng = random.Random(seed)

    def generate_clauses(templates: list[tuple[str, str]], separator: str) -> tuple[str, str]:
        texts, programs = [], []
        for text, program in rng.choices(templates, k=rng.randint(1, 3)):
            name = f"{_generate_word(rng)}_{_generate_word(rng)}"
            values = name, rng.randrange(500), f"{_generate_word(rng)} {_generate_word(rng)}"
            texts.append(text.format(*values))
            programs.append(program.format(*values))
        return " and ".join(texts), separator.join(programs)

    def generate_pair() -> tuple[str, str]:
        condition_text, conditions = generate_clauses(_CONDITION_TEMPLATES, " and ")
        action_text, actions = generate_clauses(_ACTION_TEMPLATES, " ; ")
        return f"if {condition_text} , {action_text}", f"when {conditions} then {actions}"

    return [generate_pair() for _ in range(pair_count)]


def write_pairs(pair_count: int, seed: int = 0) -> Path:
    """Write a TSV file of pairs, and their grammar to `AUTOMATION_GRAMMAR_PATH`."""
    AUTOMATION_GRAMMAR_PATH.write_text(_AUTOMATION_GRAMMAR)
    path, pairs = Path(f"pairs-{pair_count}-{seed}.tsv"), generate_pairs(pair_count, seed)
    path.write_text("".join(f"{text}\t{program}\n" for text, program in pairs))
    return path


def write_antlr_grammar() -> Path:
    path = Path("Rules.g4")
    path.write_text(_ANTLR_AUTOMATION_GRAMMAR)
    return path


def write_grammar(rule_count: int) -> Path:
    """Each nonterminal is reachable, and has five rules with up to three nonterminals each."""
    rng, symbol_count = random.Random(0), rule_count // 5
    lines = ["start: s0"]
    for index in range(symbol_count):
        random_bodies = [
            " ".join(f"s{rng.randrange(symbol_count)}" for _ in range(length))
            for length in (1, 2, 3)
        ]
        bodies = ["", f"s{(index + 1) % symbol_count}", *random_bodies]
        alternatives = (f'"k{index}_{number}" {body}' for number, body in enumerate(bodies))
        lines.append(f"s{index}: {' | '.join(alternatives)}")
    path = Path(f"grammar-{rule_count}.lark")
    path.write_text("\n".join([*lines, '%ignore " "\n']))
    return path


def write_python_sources(file_count: int) -> Path:
    rng, directory = random.Random(0), Path(f"source-{file_count}")
    directory.mkdir()
    for index in range(file_count):
        functions = (
            _FUNCTION_TEMPLATE.format(_generate_word(rng), _generate_word(rng))
            for _ in range(FUNCTIONS_PER_FILE)
        )
        (directory / f"m{index}.py").write_text("".join(functions))
    return directory
