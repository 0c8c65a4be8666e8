import pytest

from grape_cli.languages import load_language


@pytest.fixture
def load_antlr(tmp_path):
    """Load the rules of a combined grammar, or of a parser grammar if `lexer` is given."""

    def load_rules(rules, lexer=None, **imports):
        header = "grammar G;"
        if lexer is not None:
            header = "parser grammar G; options { tokenVocab = L; }"
            imports["L"] = f"lexer grammar L; {lexer}"
        for name, text in (imports | {"G": f"{header} {rules}"}).items():
            (tmp_path / f"{name}.g4").write_text(text, encoding="utf-8")
        return load_language(tmp_path / "G.g4", "s")

    return load_rules
