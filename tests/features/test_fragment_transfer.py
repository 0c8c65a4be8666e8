from grape_cli import load_language
from grape_cli.features.actions import Actions
from grape_cli.features.fragment_transfer import transfer_fragments
from grape_cli.grammar.matching import match_grammars

GRAMMAR = """
start: item+
item: colour
colour: "colour" ("red" | "blue")
size: "size" ("small" | "large")
%ignore " "
"""


def test_new_alternative_takes_as_few_actions_as_a_trained_one(tmp_path):
    (tmp_path / "old.lark").write_text(GRAMMAR)
    (tmp_path / "new.lark").write_text(GRAMMAR.replace("item: colour", "item: size | colour"))
    old, new = (load_language(tmp_path / name) for name in ("old.lark", "new.lark"))
    derivation = old.parse("colour red colour blue")
    fragments = list(Actions(old.grammar, fold_leaves=False).count_new_fragments([derivation]))
    match = match_grammars(old.grammar, new.grammar)
    transferred = transfer_fragments(fragments, match, old.grammar, new.grammar)
    actions = Actions(new.grammar, list(transferred), fold_leaves=False)
    old_count, new_count = (
        len(actions.fold_derivation(new.parse(program)))
        for program in ("colour red colour blue", "size small size large")
    )
    assert new_count == old_count < len(derivation)
