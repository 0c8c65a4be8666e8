import random
import shutil
from pathlib import Path

import pytest

from grape_cli import Embeddings, GrapeError, Model
from grape_cli.embeddings.table import load_run_embeddings
from grape_cli.storage.runs import Run

READERS = {
    "run.json": lambda run: run.manifest,
    "grammar.json": lambda run: run.grammar,
    "vocab.json": Run.read_vocabulary,
    "seen.json.gz": Run.read_train_hashes,
    "metrics.jsonl": Run.read_history,
    "embeddings.safetensors": lambda run: describe_embeddings(load_run_embeddings(run)),
    "model.safetensors": lambda run: [x.tolist() for x in Model(run, "cpu").network.parameters()],
}


def describe_embeddings(embeddings):
    return embeddings.vectors.tobytes(), embeddings.grammar, embeddings.counts, embeddings.settings


def flip_bit(path, content, bit_index):
    corrupt = bytearray(content)
    corrupt[bit_index // 8] ^= 1 << bit_index % 8
    path.write_bytes(corrupt)


@pytest.mark.parametrize("name", READERS)
def test_flipped_bit_is_refused_or_changes_nothing(shop_run, tmp_path, name):
    directory = Path(shutil.copytree(shop_run, tmp_path / "run"))
    path, read = directory / name, READERS[name]
    content, expected, refusal_count = path.read_bytes(), read(Run(directory)), 0
    bit_count = 8 * len(content)
    rng = random.Random(0)
    # Half of the flips are near the start, where a tensor file has its header.
    for bit_index in rng.sample(range(bit_count), 40) + rng.sample(
        range(min(bit_count, 20_000)), 40
    ):
        flip_bit(path, content, bit_index)
        try:
            assert read(Run(directory)) == expected
        except GrapeError as error:
            assert str(directory) in str(error)
            refusal_count += 1
    assert refusal_count > 60


def test_corrupt_vector_is_not_exported(grape, shop_run):
    shutil.copytree(shop_run, "run")
    assert grape("export", "good.safetensors", "--run", "run").code == 0
    for path in Path("run/embeddings.safetensors"), Path("good.safetensors"):
        flip_bit(path, path.read_bytes(), 8 * (path.stat().st_size - 4))
    result = grape("export", "e.safetensors", "--run", "run")
    assert result.code == 1 and "embeddings.safetensors is corrupt" in result.err
    assert not Path("e.safetensors").exists()
    with pytest.raises(GrapeError, match="checksum"):
        Embeddings.load("good.safetensors")


def test_modified_config_file_is_reported(grape, shop_run):
    shutil.copytree(shop_run, "run")
    assert "modified" not in grape("neighbours", "1", "--run", "run").err
    Path("run/config.yaml").write_text("beam: 50\n")
    assert "config.yaml was modified" in grape("neighbours", "1", "--run", "run").err
