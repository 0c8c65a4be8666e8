import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import safetensors
import safetensors.numpy

from grape_cli.embeddings.table import Embeddings
from grape_cli.grammar.graph import RelationGraph
from grape_cli.grammar.rules import Grammar, Rule, Terminal
from grape_cli.storage import runs
from grape_cli.storage.discovery import create_numbered_run

VALUES = ["</script>", "[/bold]", "$a_$", "a b", "a▁b", "a\tb\n", "日本", "<b>x</b>"]
RULES = [("s", "_e"), ("_e", '_e "+" t'), ("_e", "t"), ("t", "V"), ("t", '"(" _e ")"')]
GRAMMAR = Grammar(
    "s", tuple(Rule(lhs, tuple(rhs.split())) for lhs, rhs in RULES), {"V": Terminal(".+")}
).with_values(("V", value) for value in VALUES)
STORED_RUN = Path(__file__).parents[1] / "stored/format-1/pairs"
EXPORTS = ["e.safetensors", "e.tsv", "e.txt"]


def create_run(name="demo", tokens=False, created=1):
    """Create a finished run with everything but a model. Row n has n + 2 uses, but row 0 none."""
    row_count = len(RelationGraph(GRAMMAR, tokens))
    vectors = np.random.default_rng(created).normal(size=(row_count, 6)).astype(np.float32)
    run, template = create_numbered_run(name), runs.Run(STORED_RUN)
    manifest = json.loads((STORED_RUN / runs.MANIFEST_FILE).read_text()) | {"created": created}
    (run.path / runs.MANIFEST_FILE).write_text(json.dumps(manifest))
    (run.path / runs.MODEL_FILE).touch()
    record = template.read_history()[0].model_copy(update={"dev_loss": 2.5, "dev_score": 50.0})
    updates = {"step": 5}, {"step": 9, "dev_loss": None}
    run.write_records(runs.HISTORY_FILE, [record.model_copy(update=update) for update in updates])
    saved_embeddings = Embeddings(vectors, GRAMMAR, [0, *range(3, row_count + 2)], {}, tokens)
    saved_embeddings.save(run.path / runs.EMBEDDINGS_FILE)
    return saved_embeddings


@pytest.fixture(params=[False, True], ids=["rules", "tokens"])
def saved_embeddings(grape, request):
    return create_run(tokens=request.param)


def read_svg_texts(name):
    return [text.text for text in ElementTree.parse(name).iterfind(".//{*}text")]


def test_plain_safetensors_reads_rows_that_match_the_runs_graph(grape, saved_embeddings):
    result = grape("export", "e.safetensors")
    assert "never used 1 " in result.out and "demo-001" in result.err
    with safetensors.safe_open("e.safetensors", "np") as file:
        header = json.loads(file.metadata()["grape"])
        vectors = file.get_tensor(
            "token_embeddings" if saved_embeddings.tokens else "rule_embeddings"
        )
    assert vectors.dtype == np.float32 and np.array_equal(vectors, saved_embeddings.vectors)
    graph = grape("build-graph", "--run", "runs/demo-001", "--json").json
    assert header["labels"] == [rule["label"] for rule in graph["rules"]]
    assert grape("export", "e.safetensors", "--json").json["unused"] == saved_embeddings.labels[:1]


def test_text_formats_keep_every_bit_and_label(grape, saved_embeddings):
    grape("export", "e.safetensors")
    for name in ("e.tsv", "e.txt"):
        assert grape("export", name, "--from", "e.safetensors").code == 0
    assert np.array_equal(np.loadtxt("e.tsv", np.float32, delimiter="\t"), saved_embeddings.vectors)
    metadata = [line.split("\t") for line in Path("e.metadata.tsv").read_text("utf-8").splitlines()]
    assert [label for label, _, _, _ in metadata] == ["label", *saved_embeddings.labels]
    size, *rows = (line.split() for line in Path("e.txt").read_text("utf-8").splitlines())
    assert tuple(map(int, size)) == saved_embeddings.vectors.shape
    assert len({row[0] for row in rows}) == len(rows)
    assert np.array_equal(np.array([row[1:] for row in rows], np.float32), saved_embeddings.vectors)


@pytest.mark.parametrize("name", EXPORTS)
def test_exporting_again_gives_the_same_bytes(grape, saved_embeddings, name):
    grape("export", name)
    first = Path(name).read_bytes()
    assert grape("export", name).code == 0
    assert Path(name).read_bytes() == first


@pytest.mark.parametrize(
    ("command", "name", "content"),
    [
        ("export", "e.safetensors", safetensors.numpy.save({"w": np.zeros(2)}, {"grape": "{}"})),
        ("export", "e.tsv", b"1\t2\n"),
        ("export", "e.txt", b"1 2\nking 0.1 0.2\n"),
        ("plot", "e.png", b"\x89PNG"),
        ("plot", "e.svg", b"<svg><text>grape plot</text></svg>"),
        ("plot", "e.html", b"<p>Run grape plot</p>"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_only_previous_output_is_replaced(grape, command, name, content):
    create_run()
    Path(name).write_bytes(content)
    assert "--force" in grape(command, name).err
    assert Path(name).read_bytes() == content and not Path("e.metadata.tsv").exists()
    assert grape(command, name, "--force").code == 0
    assert grape(command, name).code == 0


@pytest.mark.parametrize("name", [runs.EMBEDDINGS_FILE, runs.MODEL_FILE, runs.RESUME_FILE])
def test_runs_files_are_never_replaced(grape, name):
    create_run()
    assert "part of a run" in grape("export", f"runs/demo-001/{name}", "--force").err


def test_neighbours_are_ranked_by_cosine(grape, saved_embeddings):
    units = saved_embeddings.vectors / np.linalg.norm(
        saved_embeddings.vectors, axis=1, keepdims=True
    )
    expected = sorted(zip(units @ units[1], saved_embeddings.labels, strict=True), reverse=True)[
        1:3
    ]
    for query in (1, saved_embeddings.labels[1]):
        neighbours = grape("neighbours", query, "--top", 2, "--json").json
        assert [row["label"] for row in neighbours] == [label for _, label in expected]
        assert [row["similarity"] for row in neighbours] == pytest.approx(
            [s for s, _ in expected], 1e-4
        )
    assert all(
        label in grape("neighbours", 1, "--top", 99).out for label in saved_embeddings.labels
    )


def test_ambiguous_query_names_the_selected_rule(grape):
    create_run()
    result = grape("neighbours", "_e ->")
    assert "Nearest to 2: _e -> t" in result.out and "2 labels match" in result.err


def test_maps_side_by_side_keep_labels_as_text(grape):
    saved_embeddings = create_run()
    create_run("other", created=2)
    assert grape("plot", "m.svg", "--run", "runs/demo-001", "--run", "runs/other-001").code == 0
    texts = read_svg_texts("m.svg")
    assert {
        *saved_embeddings.labels,
        "_e",
        "runs/demo-001: 13 rules",
        "runs/other-001: 13 rules",
    } <= {*texts}


@pytest.mark.parametrize(
    ("options", "rules", "tokens"),
    [((), 13, 4), (("--points", 1), 1, 1), (("--points", 3), 3, 3), (("--no-values",), 5, 3)],
)
def test_map_can_have_few_points(grape, saved_embeddings, options, rules, tokens):
    assert grape("plot", "m.html", *options).code == 0
    data = Path("m.html").read_text("utf-8").split('type="application/json">')[1].split("<")[0]
    (map_data,) = json.loads(data)["maps"]
    assert map_data["labels"] == [saved_embeddings.labels[row] for row in map_data["ids"]]
    assert np.isfinite(map_data["points"]).all() and len(map_data["points"]) == len(map_data["ids"])
    assert len(map_data["ids"]) == (tokens if saved_embeddings.tokens else rules)


def test_curves_come_from_the_history(grape):
    create_run()
    assert grape("plot", "c.svg", "--curves").code == 0
    assert {"Loss", "Dev score", "runs/demo-001 train"} <= set(read_svg_texts("c.svg"))
    Path("runs/demo-001", runs.HISTORY_FILE).write_text('{"loss": 1}\n')
    assert "corrupt" in grape("plot", "c.svg", "--curves").err


def test_probe_prints_each_measure_beside_chance(grape, saved_embeddings):
    scores = grape("probe", "--json").json
    assert list(scores) == [
        "same_parent" if saved_embeddings.tokens else "same_lhs",
        "shared_rhs",
        "edge",
    ]
    assert list(scores["edge"]) == ["all", "frequent", "rare", "unused"]
    assert f"{scores['shared_rhs']['all']['chance']:6.1f}" in grape("probe").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("export", "e.npy"), ".safetensors"),
        (("export", "e.tsv", "--from", "x", "--run", "y"), "not both"),
        (("neighbours", "zzz"), "unknown rule 'zzz'"),
        (("neighbours", "0", "--from", "runs"), "--run"),
        (("neighbours", "0", "--from", "nan.safetensors"), "not finite"),
        (("probe", "--from", "counts.safetensors"), "counts.0"),
        (("probe", "--from", "runs/demo-001/run.json"), "not a grape export"),
        (("plot", "m.png", "--match", "zzz"), "no label"),
        (("plot", "m.png", "--curves", "--from", "x"), "needs a run"),
    ],
)
def test_invalid_arguments_get_an_error_message(grape, arguments, message):
    saved_embeddings = create_run()
    replace(saved_embeddings, vectors=saved_embeddings.vectors * np.nan).save("nan.safetensors")
    with safetensors.safe_open(STORED_RUN / runs.EMBEDDINGS_FILE, "np") as file:
        header = json.loads(file.metadata()["grape"]) | {"counts": ["a"]}
    tensors = {"rule_embeddings": saved_embeddings.vectors}
    safetensors.numpy.save_file(tensors, "counts.safetensors", {"grape": json.dumps(header)})
    result = grape(*arguments)
    assert (result.code, result.out) == (1, "")
    assert message in result.err


@pytest.mark.parametrize(("module", "name"), [("plotly", "m.html"), ("matplotlib", "m.png")])
def test_missing_extra_names_its_install_command(grape, monkeypatch, module, name):
    create_run()
    monkeypatch.setitem(sys.modules, module, None)
    assert "pip install '.[plot]'" in grape("plot", name).err


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
def test_commands_import_no_more_than_they_need(grape):
    create_run()
    script = """
import sys
from grape_cli.cli import app

def check_imports(commands, absent):
    for command in commands:
        assert not app(command.split(), standalone_mode=False)
    assert not set(absent) & set(sys.modules), (commands, set(absent) & set(sys.modules))

check_imports(["--help", "build-graph lambda", "build-graph python"], ["numpy", "networkx"])
check_imports(["export e.safetensors", "neighbours 0", "probe", "build-graph -o g.html"],
    ["scipy", "pyvis"])
check_imports(["plot m.png", "plot m.html", "build-graph --recursive"], ["torch"])
"""
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)
