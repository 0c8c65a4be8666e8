from pathlib import Path


def test_grammar_change_invalidates_cached_parses(grape, monkeypatch):
    monkeypatch.setattr("grape_cli.core.cache.MIN_COMPUTE_SECONDS", 0)
    Path("train.tsv").write_text("first\tx\n")
    for literal, exit_code in ("x", 0), ("y", 1), ("x", 0):
        Path("g.lark").write_text(f'start: "{literal}"')
        assert grape("check", "--grammar", "g.lark", "--train", "train.tsv").code == exit_code


def test_parse_command_prints_derivation(grape):
    result = grape("parse", "demo", "--json", stdin="count  orders").json
    assert result["printed"] == "count orders"
    assert result["rules"][2] == 'table -> "orders"'
    assert grape("parse", "demo", stdin="count cats").code == 1
