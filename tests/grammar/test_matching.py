from grape_cli import load_language
from grape_cli.grammar.matching import match_grammars


def match_labels(tmp_path, *sources):
    grammars = []
    for number, source in enumerate(sources):
        (tmp_path / f"{number}.lark").write_text(source)
        grammars.append(load_language(tmp_path / f"{number}.lark").grammar)
    old, new = grammars
    return old, {old.labels[x]: new.labels[y] for x, y in match_grammars(old, new).rule_ids.items()}


def test_editing_a_nested_group_keeps_every_old_rule(tmp_path):
    source = 'start: "go" ("up" | "down" | "by" ("car" | "bus"))+ "now"'
    old, labels = match_labels(tmp_path, source, source.replace('"car"', '"tram" | "car"'))
    assert set(labels) == set(old.labels) and len(set(labels.values())) == len(labels)
    assert all(x.endswith('-> "bus"') == y.endswith('-> "bus"') for x, y in labels.items())
    assert not any(label.endswith('-> "tram"') for label in labels.values())


def test_replaced_keyword_is_a_new_rule(tmp_path):
    _, labels = match_labels(tmp_path, 'start: "a" | "b"', 'start: "c" | "a"')
    assert labels == {'start -> "a"': 'start -> "a"'}
