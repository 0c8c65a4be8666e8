import contextlib
import importlib
import io
import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from hypothesis import settings as hypothesis_settings

import grape_cli
from grape_cli.cli import main
from grape_cli.configs.settings import resolve_settings
from grape_cli.data.sources import DataSource
from grape_cli.training import pipeline
from grape_cli.training.distributed import ProcessGroup
from grape_cli.training.resources import load_text_resources
from grape_cli.training.schedule import fit_settings_to_data
from grape_cli.training.trainer import Trainer

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")
# The models here are tiny, and pytest may run in several processes.
torch.set_num_threads(1)
# For the tests that start Python in another directory.
os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
# No test uses the network, or a model that happens to be in the hub's cache.
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": os.devnull}


@dataclass
class CommandResult:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture(autouse=True, scope="session")
def isolated_cache(tmp_path_factory):
    os.environ["GRAPE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def grape(tmp_path, monkeypatch, capsys):
    """Run the command in this process, in the test's temporary directory."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, stdin=""):
        data = stdin.encode() if isinstance(stdin, str) else stdin
        monkeypatch.setattr(sys, "argv", ["grape", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data), encoding="utf-8"))
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main()
        return CommandResult(exit_info.value.code or 0, *capsys.readouterr())

    return run_command


def get_directory_or_skip(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def data_dir():
    return get_directory_or_skip("GRAPE_DATA")


@pytest.fixture(scope="session")
def grammars_dir():
    return get_directory_or_skip("GRAPE_GRAMMARS")


@pytest.fixture(scope="session")
def pretrained_encoder_dir():
    return get_directory_or_skip("GRAPE_ENCODER")


SPECIAL_TOKENS = {
    "Bert": ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"],
    "MPNet": ["<s>", "<pad>", "</s>", "[UNK]", "<mask>"],
}


def _save_encoder(directory, architecture):
    """Save a tiny random encoder: uncased, with one subword per character, for 38 subwords."""
    transformers = importlib.import_module("transformers")
    characters = "abcdefghijklmnopqrstuvwxyz0123456789"
    subwords = [*SPECIAL_TOKENS[architecture], *characters, *(f"##{x}" for x in characters)]
    config = getattr(transformers, f"{architecture}Config")(
        vocab_size=len(subwords),
        num_hidden_layers=1,
        num_attention_heads=2,
        hidden_size=16,
        intermediate_size=16,
        max_position_embeddings=40,
    )
    transformers.AutoModel.from_config(config).save_pretrained(directory)
    subword_ids = {subword: index for index, subword in enumerate(subwords)}
    getattr(transformers, f"{architecture}Tokenizer")(vocab=subword_ids).save_pretrained(directory)
    return directory


@pytest.fixture
def save_encoder():
    return _save_encoder


@pytest.fixture
def encoder_directory(tmp_path, request):
    return _save_encoder(tmp_path / "encoder", getattr(request, "param", "Bert"))


SHOP_GRAMMAR = """
start: "buy" item ("," item)* discount?
item: NUMBER "x" STRING | "gift" "(" item ")"
discount: "-" NUMBER "%"
STRING: /"[^"]+"/
NUMBER: /[0-9]+/
%ignore " "
"""
SHOP_PAIRS = [
    ("get 3 green tea", 'buy 3 x "green tea"'),
    ("get 12 Milk", 'buy 12 x "Milk"'),
    ("get two rye bread", 'buy 2 x "rye bread"'),
    ("get 5 eggs and 7 figs", 'buy 5 x "eggs", 7 x "figs"'),
    ("wrap 4 red roses", 'buy gift(4 x "red roses")'),
    ("get 9 pens at 15 percent off", 'buy 9 x "pens" - 15%'),
    ("wrap 1 寿司 and get 8 jam", 'buy gift(1 x "寿司"), 8 x "jam"'),
    ("get two Ice Cream at 50 percent off", 'buy 2 x "Ice Cream" - 50%'),
]
TINY_SETTINGS = {"width": 32, "heads": 2, "steps": 8, "validations": 2, "min_word_count": 1}
# The tests' expected values do not depend on a GPU's default preset or its precision.
TINY_SETTINGS |= {"preset": "cpu", "members": 1, "encoder": "none"}
# At this width, a training step takes time in proportion to the number of layers.
SHALLOW_SETTINGS = TINY_SETTINGS | {"reader_blocks": 1, "decoder_blocks": 1}


@dataclass
class Shop:
    """A small grammar with its pairs, and the settings of a model small enough for a test."""

    grammar: Path
    train: Path
    pairs = SHOP_PAIRS

    @property
    def data_options(self):
        return ["--grammar", self.grammar, "--train", self.train]

    @staticmethod
    def build_set_options(**overrides):
        assignments = (f"{key}={value}" for key, value in (SHALLOW_SETTINGS | overrides).items())
        return [argument for assignment in assignments for argument in ("--set", assignment)]

    def load_dataset(self, *split_names):
        paths = {name: [self.train] for name in ("train", *split_names)}
        return DataSource(grammar=self.grammar, paths=paths).load_dataset()

    def build_untrained(self, **overrides):
        """Return the task, the training corpus and an initialized ensemble in evaluation mode."""
        dataset, settings = self.load_dataset(), resolve_settings([], TINY_SETTINGS | overrides)
        settings, resources = load_text_resources(dataset, settings, True, None)
        train = dataset.splits["train"]()
        task, corpus = pipeline.fit_vocabulary(dataset.spec, train, settings, None, resources)
        settings = fit_settings_to_data(settings, corpus.sizes)
        return task, corpus, pipeline.initialize_network(task, corpus, settings, None).eval()

    def build_trainer(self, device="cpu", **overrides):
        task, corpus, network = self.build_untrained(**overrides)
        train = self.load_dataset().splits["train"]()
        return Trainer(task, network, train, corpus, ProcessGroup(device))


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    directory = tmp_path_factory.mktemp("shop")
    (directory / "shop.lark").write_text(SHOP_GRAMMAR)
    (directory / "pairs.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in SHOP_PAIRS), "utf-8")
    return Shop(directory / "shop.lark", directory / "pairs.tsv")


@pytest.fixture(scope="session")
def shop_run(shop, tmp_path_factory):
    """A run that has memorized the shop's pairs. Copy it before modifying it."""
    directory = tmp_path_factory.mktemp("trained")
    settings = SHALLOW_SETTINGS | {"steps": 120, "dropout": 0, "learning_rate": 0.01}
    data = {"grammar": shop.grammar, "train": shop.train, "test": shop.train}
    with contextlib.chdir(directory):
        grape_cli.train(**data, settings=settings, run="run", device="cpu")
    return directory / "run"
