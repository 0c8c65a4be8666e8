import random
from collections import Counter
from dataclasses import replace

import pytest

from grape_cli import load_language
from grape_cli.configs.settings import resolve_settings
from grape_cli.features.augmentation.structures import StructureSubstitution
from grape_cli.features.copying import Text
from grape_cli.features.featurizer import Featurizer
from grape_cli.features.link_scores import LinkScorer
from grape_cli.features.vocabulary import build_vocabulary


@pytest.fixture
def sample_pairs(tmp_path):
    def sample(grammar_text, examples):
        (tmp_path / "grammar.lark").write_text(f'{grammar_text}\n%ignore " "')
        language = load_language(tmp_path / "grammar.lark")
        settings = resolve_settings([], {"linking": True}).features
        pairs = [(Text(text), language.parse(program)) for text, program in examples * 8]
        grammar, vocabulary = build_vocabulary(language, pairs, settings)
        links = Featurizer(grammar, vocabulary, settings).links
        statistics = LinkScorer(grammar, links, vocabulary.link_statistics).fit_statistics(
            pairs, []
        )
        featurizer = Featurizer(grammar, replace(vocabulary, link_statistics=statistics), settings)
        substitution = StructureSubstitution(language, featurizer, pairs, random.Random(0))
        groups = substitution.sample_pairs(Counter(step for _, x in pairs for step in x))
        return {
            (text.raw, " ".join(language.tokenize(language.render(derivation))))
            for group in groups
            for text, derivation in group
        }

    return sample


def test_analogue_keeps_the_text_and_only_operands_that_the_new_rule_accepts(sample_pairs):
    grammar = """
    start: soup | pie | tea
    soup: "SOUP_DISH" ("leek" | "pea")+
    pie: "PIE_DISH" ("leek" | "plum")
    tea: "TEA_DISH" "mint"
    """
    examples = [("one leek soup, please", "SOUP_DISH leek"), ("a pea soup", "SOUP_DISH pea")]
    pie_pairs = {pair for pair in sample_pairs(grammar, examples) if "PIE_DISH" in pair[1]}
    assert pie_pairs == {("one leek pie, please", "PIE_DISH leek")}


def test_unused_clause_is_put_into_words_with_a_value_that_can_be_copied(sample_pairs):
    grammar = 'start: "wait" INT ("repeat" INT)?\nINT: /[0-9]+/'
    assert sample_pairs(grammar, [("wait 5 now", "wait 5")]) == {
        ("wait 5 repeat 5 now", "wait 5 repeat 5")
    }


def test_rule_that_texts_never_mention_gets_no_pairs(sample_pairs):
    grammar = """
    start: "open" wrapped | "close" ("door" | wrapped)
    wrapped: "ENTITY" "door"
    """
    examples = [("open the door", "open ENTITY door"), ("close the door", "close door")]
    assert not any("entity" in text for text, _ in sample_pairs(grammar, examples))
