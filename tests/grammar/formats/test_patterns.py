from grape_cli.grammar.expr import Pattern, Ref
from grape_cli.grammar.formats.patterns import PatternCompiler


class CountingDict(dict):
    lookup_count = 0

    def __getitem__(self, key):
        self.lookup_count += 1
        return super().__getitem__(key)


def test_alias_chain_is_resolved_with_linear_lookup_count():
    depth = 1000
    aliases = {f"T{index}": Ref(f"T{index - 1}") for index in range(1, depth)}
    definitions = CountingDict({"T0": Pattern("a*")} | aliases)
    compiler = PatternCompiler(definitions)
    for name in definitions:
        assert compiler.compile_token(Ref(name), name, "g.lark") == ("a+", True)
    assert definitions.lookup_count <= 3 * depth
