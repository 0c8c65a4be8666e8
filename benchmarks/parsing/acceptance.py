"""Compare which texts a GBNF or an ABNF grammar accepts with llama.cpp or the `abnf` package.

    python benchmarks/parsing/acceptance.py json.gbnf --libllama lib/libllama.so
    python benchmarks/parsing/acceptance.py uri.abnf

Half of the texts are sampled from the grammar, and half are mutations of those. The calls into
llama.cpp use its internal C++ names, which were checked against build 9222 on Linux.
"""

import argparse
import ctypes
import random
import time
from collections.abc import Callable
from pathlib import Path

from fuzz_readers import mutate_text
from lark_comparison import sample_programs

from grape_cli.core.errors import ParseError
from grape_cli.languages import load_language

Acceptor = Callable[[str], bool]


def load_llama(library_path: Path, grammar_path: Path, start: str) -> Acceptor:
    library, pointer = ctypes.CDLL(str(library_path)), ctypes.c_void_p

    def bind_function(name: str, result_type: object, *argument_types: object) -> Callable:
        return ctypes.CFUNCTYPE(result_type, *argument_types)((name, library))

    create = bind_function(
        "_Z23llama_grammar_init_implPK11llama_vocabPKcS3_bPS3_mPKim", pointer, *[pointer] * 8
    )
    clone = bind_function("_Z24llama_grammar_clone_implRK13llama_grammar", pointer, pointer)
    free = bind_function("_Z23llama_grammar_free_implP13llama_grammar", None, pointer)
    accept = bind_function(
        "_Z20llama_grammar_acceptP13llama_grammarj", None, pointer, ctypes.c_uint
    )
    get_stacks = bind_function("_Z24llama_grammar_get_stacksP13llama_grammar", pointer, pointer)
    grammar = create(None, grammar_path.read_bytes(), start.encode(), *[None] * 5)
    # A `std::vector` is three pointers, of which the first two delimit its items.
    vector_type = ctypes.c_size_t * 3

    def accepts_text(text: str) -> bool:
        state = clone(grammar)
        for character in text:
            accept(state, ord(character))
        begin, end, _ = vector_type.from_address(get_stacks(state))
        stacks = map(vector_type.from_address, range(begin, end, ctypes.sizeof(vector_type)))
        is_complete = any(stack[0] == stack[1] for stack in stacks)
        free(state)
        return is_complete

    return accepts_text


def load_abnf(grammar_path: Path, start: str) -> Acceptor:
    import abnf

    rule_class = type("GrammarRule", (abnf.Rule,), {})
    rule_class.from_file(grammar_path)
    return build_acceptor(rule_class(start).parse_all, abnf.ParseError)


def build_acceptor(parse: Callable, error_type: type[Exception]) -> Acceptor:
    def accepts_text(text: str) -> bool:
        try:
            parse(text)
        except error_type:
            return False
        return True

    return accepts_text


def run_acceptor(accepts_text: Acceptor, texts: list[str]) -> tuple[list[bool], float]:
    accepts_text("")
    start_time = time.process_time()
    return list(map(accepts_text, texts)), time.process_time() - start_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grammars", nargs="+", type=Path)
    parser.add_argument("--libllama", type=Path)
    parser.add_argument("--count", type=int, default=100, help="texts to sample")
    arguments = parser.parse_args()
    for path in arguments.grammars:
        language, rng = load_language(path), random.Random(0)
        texts = sample_programs(language, arguments.count, 0)
        texts += [mutate_text(text, rng) for text in texts]
        if language.grammar.format == "abnf":
            peer = load_abnf(path, language.grammar.start)
        else:
            peer = load_llama(arguments.libllama, path, language.grammar.start)
        expected, peer_seconds = run_acceptor(peer, texts)
        actual, seconds = run_acceptor(build_acceptor(language.parse, ParseError), texts)
        different = [text for text, x, y in zip(texts, actual, expected, strict=True) if x != y]
        print(
            f"{path.name}: {len(texts) - len(different)} of {len(texts)} verdicts equal, "
            f"{sum(expected)} accepted, {peer_seconds / seconds:.2f}x as fast",
            *map(repr, sorted(different, key=len)[:2]),
        )


if __name__ == "__main__":
    main()
