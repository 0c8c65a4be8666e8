import random

import numpy as np
import pytest

from grape_cli import load_language
from grape_cli.configs.settings import resolve_settings
from grape_cli.features.augmentation.subtrees import SubtreeSubstitution
from grape_cli.features.copying import Text
from grape_cli.features.featurizer import Featurizer
from grape_cli.features.vocabulary import build_vocabulary

GRAMMAR = """
start: "draw" shape ("&" shape)*
shape: "box" "(" colour ")" | "dots" "(" NUMBER ")" | "frame" "(" shape ")"
colour: "R" | "G" | "B"
NUMBER: /[0-9]+/
%ignore " "
"""
COLOURS = {"red": "R", "green": "G", "blue": "B"}


def sample_text(rng):
    def sample_shape():
        colour, draw = rng.choice(list(COLOURS)), rng.random()
        if draw < 0.25:
            return f"framed {sample_shape()}"
        return f"{colour} square" if draw < 0.7 else f"{rng.randrange(90)} points"

    return "please " + " and ".join(sample_shape() for _ in range(rng.randint(1, 3)))


def translate_text(text):
    def translate_shape(first, *rest):
        if first == "framed":
            return f"frame({translate_shape(*rest)})"
        return f"box({COLOURS[first]})" if rest == ("square",) else f"dots({int(first)})"

    phrases = text[len("please ") :].split(" and ")
    return "draw " + "&".join(translate_shape(*phrase.split()) for phrase in phrases)


def build_substitution(example_language, rows):
    pairs = [(Text(text), example_language.parse(program)) for text, program in rows]
    settings = resolve_settings([], {}).features
    return SubtreeSubstitution(
        Featurizer(*build_vocabulary(example_language, pairs, settings), settings),
        dict(enumerate(pairs)),
    )


@pytest.fixture
def example_language(tmp_path):
    (tmp_path / "shapes.lark").write_text(GRAMMAR)
    return load_language(tmp_path / "shapes.lark")


@pytest.mark.parametrize("seed", range(3))
def test_substituted_pairs_are_novel_and_mostly_correct(example_language, seed):
    text_rng, rng = random.Random(seed), np.random.default_rng(seed)
    texts = [sample_text(text_rng) for _ in range(150)]
    substitution = build_substitution(
        example_language, [(text, translate_text(text)) for text in texts]
    )
    new_pairs = [pair for index in range(150) if (pair := substitution.sample_pair(index, rng))]
    correct_count = 0
    for text, derivation in new_pairs:
        assert example_language.parse(example_language.render(derivation)) == derivation
        try:
            correct_count += example_language.parse(translate_text(text.raw)) == derivation
        except (KeyError, ValueError, TypeError):
            continue
    assert len({text.raw for text, _ in new_pairs} - set(texts)) > 75
    assert correct_count > 0.85 * len(new_pairs)


@pytest.mark.parametrize(
    "rows",
    [
        [("", "draw box(R)")],
        [("?", "draw box(R)")] * 2,
        [("x " * 300, "draw box(R)"), ("many", "draw " + "&".join(["box(G)"] * 200))],
    ],
)
def test_substitution_returns_none_without_replaceable_phrases(example_language, rows):
    assert (
        build_substitution(example_language, rows).sample_pair(0, np.random.default_rng(0)) is None
    )
