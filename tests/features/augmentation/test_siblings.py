import random

from grape_cli import load_language
from grape_cli.configs.settings import resolve_settings
from grape_cli.features.augmentation.siblings import SiblingSubstitution
from grape_cli.features.copying import Text
from grape_cli.features.featurizer import Featurizer
from grape_cli.features.vocabulary import build_vocabulary

GRAMMAR = """
start: "find" field "=" entity
field: "genre" | "author"
entity: "genre.horror" | "genre.poetry" | "author.austen" | "author.tolstoy"
%ignore " "
"""


def test_substitution_keeps_text_rule_and_partner_in_agreement(tmp_path):
    (tmp_path / "books.lark").write_text(GRAMMAR)
    language, settings = (
        load_language(tmp_path / "books.lark"),
        resolve_settings([], {"linking": True}).features,
    )
    pairs = [(Text("Some horror books, please"), language.parse("find genre = genre.horror"))]
    featurizer = Featurizer(*build_vocabulary(language, pairs, settings), settings)
    substitution, rng = SiblingSubstitution(featurizer, dict(enumerate(pairs))), random.Random(0)
    samples = (substitution.sample_pair(0, rng) for _ in range(200))
    assert {(text.raw, language.render(derivation)) for text, derivation in samples} == {
        (f"Some {name} books, please", f"find {field} = {field}.{name}")
        for field, names in (("genre", ["horror", "poetry"]), ("author", ["austen", "tolstoy"]))
        for name in names
    }
