import json
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open

from grape_cli import GrapeError, Model
from grape_cli.embeddings.table import Embeddings
from grape_cli.inference.program_vectors import embed_programs, get_block_slices

ORDERS = [
    'buy 3 x "green tea", gift(4 x "red roses") - 15%',
    'buy 9 x "green tea"',
    'buy 7 x "jam", gift(8 x "figs") - 50%',
    'buy 1 x "pens"',
]
METHODS = """
def {0}(items):
    return items[0] + {0}(items[1:]) if items else 0

def add_up(values):
    return values[0] + add_up(values[1:]) if values else 0

def greet(name):
    print("Hello", name)
"""


def read_output(path):
    with safe_open(path, "np") as file:
        return file.get_tensor("program_embeddings"), json.loads(file.metadata()["grape"])["labels"]


def test_rows_follow_the_input_and_failures_are_listed(grape, shop_run):
    Path("orders.txt").write_text("\n".join([ORDERS[0], "buy tea", *ORDERS[1:]]))
    command = "embed", "--programs", "orders.txt", "--run", shop_run, "-o", "out.safetensors"
    result = grape(*command)
    assert result.code == 1 and "orders.txt:2: column 5" in result.err
    assert grape(*command, "--allow-failures", "--json").json["rows"] == 4
    vectors, labels = read_output("out.safetensors")
    assert labels == [f"orders.txt:{line}" for line in (1, 3, 4, 5)]
    assert vectors.dtype == np.float32
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-6)
    np.testing.assert_allclose(
        vectors[2:3], embed_programs(Model(shop_run), ORDERS[2:3]), atol=1e-6
    )

    neighbours = grape("neighbours", "orders.txt:1", "--from", "out.safetensors", "--json").json
    assert len(neighbours) == 3 and neighbours[-1]["label"] == "orders.txt:5"
    for arguments, message in [
        (("neighbours", "other.txt"), "no origin or method name contains 'other.txt'"),
        (("neighbours", 4), "ids range from 0 to 3"),
        (("probe",), "has vectors of programs"),
    ]:
        result = grape(*arguments, "--from", "out.safetensors")
        assert result.code == 1 and message in result.err


def test_structure_block_ignores_values_and_word_block_follows_them(shop_run):
    model = Model(shop_run)
    vectors, blocks = embed_programs(model, ORDERS), get_block_slices(model)
    structure, words = vectors[:, blocks["structure"]], vectors[:, blocks["words"]]
    np.testing.assert_allclose(structure[0], structure[2], atol=1e-6)
    assert (words[1:] @ words[0]).argmax() == 0
    assert embed_programs(model, []).shape == (0, vectors.shape[1])
    with pytest.raises(GrapeError, match=r"programs\[1\]"):
        embed_programs(model, [ORDERS[0], "buy"])


def test_export_is_not_replaced_and_can_be_normalized(grape, shop_run):
    assert grape("export", "e.safetensors", "--run", shop_run, "--normalize").code == 0
    result = grape("embed", "--programs", "a.txt", "--run", shop_run, "-o", "e.safetensors")
    assert result.code == 1 and "--force" in result.err
    vectors = Embeddings.load("e.safetensors").vectors
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-6)


def test_naming_run_embeds_methods_without_their_names(grape, shop):
    Path("src").mkdir()
    for name in "total", "other":
        Path(f"src/{name}.py").write_text(METHODS.format(name))
    data = "--task", "naming", "--grammar", "python", "--train", "src", "--dev", "src"
    assert grape("train", *data, *shop.build_set_options(steps=1, validations=1)).code == 0
    assert grape("embed", "--programs", "src", "-o", "out.safetensors").code == 0
    vectors, labels = read_output("out.safetensors")
    assert labels == [f"src/{name}.py:{line}" for name in ("other", "total") for line in (2, 5, 8)]
    np.testing.assert_allclose(vectors[0], vectors[3], atol=1e-4)
    neighbours = grape("neighbours", "other", "--from", "out.safetensors", "--json").json
    assert [row["name"] for row in neighbours] == ["total", "add_up", "add_up", "greet", "greet"]
