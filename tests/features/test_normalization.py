"""Conventions, correction and the lost-value check, fitted on a few pairs without a network."""

from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grape_cli.features.conventions import fit_conventions, select_strings
from grape_cli.features.copying import (
    Text,
    choose_copy_transforms,
    count_uncopyable_values,
    has_lost_value,
)
from grape_cli.features.correction import TextCorrector, count_words
from grape_cli.features.normalization import TextTokenizer
from grape_cli.languages import load_language

GRAMMAR = """
start: "add" NUMBER? STRING ("," STRING)* | "remove" STRING | "show" | "at" NUMBER NUMBER
NUMBER: /{number}/
STRING: /{string}/
%ignore " "
"""
INTEGER, DECIMAL, PLAIN_STRING = "[0-9]+", r"-?[0-9]+(\.[0-9]+)?", '"[^"]+"'
ITEMS = ["milk", "rice", "green tea", "oats", "corn", "figs", "olive oil", "salt"]


def build_shopping_rows(quote='"'):
    rows = [("show the list", "show"), ("display", "show")] * 2
    for count, item in enumerate(ITEMS, 2):
        value = quote + item + quote
        rows += [(f"add {item}", f"add {value}"), (f"remove {item}", f"remove {value}")]
        rows += [(f"add {count} {item}", f"add {count} {value}")]
        rows += [(f"add jam and {item}", f"add {quote}jam{quote}, {value}")]
    return rows


class FittedText:
    """What a run learns about texts, apart from its network."""

    def __init__(self, language, rows):
        self.language = language
        pairs = [(Text(text), language.parse(program)) for text, program in rows]
        tokenizer = TextTokenizer(language, fit_conventions(language, pairs))
        pairs = [(tokenizer.tokenize_text(text.raw, steps), steps) for text, steps in pairs]
        self.transforms = choose_copy_transforms(
            (text, value) for text, steps in pairs for value in select_strings(steps)
        )
        words = {word for text, _ in pairs for word in text.lowercase_words}
        self.conventions = count_words(tokenizer, pairs, self.transforms, words)
        self.tokenizer = TextTokenizer(language, self.conventions)
        self.corrector = TextCorrector(self.conventions, words, ())

    def normalize_text(self, raw):
        return self.corrector.correct_text(self.tokenizer.tokenize_text(raw))

    def list_words(self, raw):
        return [word.text for word in self.normalize_text(raw).words]

    def list_copies(self, raw, terminal):
        """Return the accepted copies of all words after the first."""
        text = self.normalize_text(raw)
        is_accepted = partial(self.language.accepts_value, terminal)
        values = (text.spell_copy(1, len(text.words) - 2, x, is_accepted) for x in self.transforms)
        return list(dict.fromkeys(filter(is_accepted, values)))


@pytest.fixture(scope="module")
def fit_text(tmp_path_factory):
    path = tmp_path_factory.mktemp("grammars") / "list.lark"

    def load_and_fit(rows, number=INTEGER, string=PLAIN_STRING):
        path.write_text(GRAMMAR.format(number=number, string=string))
        return FittedText(load_language(path), rows)

    return load_and_fit


@pytest.fixture(scope="module")
def shopping_featurizer(fit_text):
    return fit_text(build_shopping_rows())


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (DECIMAL, {"1,500": "1500", "-50": "-50", ".5": "0.5", "2.5k": "2500", "５０": "50"}),
        (INTEGER, {"1e3": "1000", "twelve": "12", "3.0": "3", "007": "007", "2.5": None}),
        (r"\d+", {"５０": "50"}),
        (r"[0-9]+\.[0-9]{2}", {"5": "5.00", "2.5": "2.50", "2.555": None}),
        (r"[0-9]+(,[0-9]+)?", {"2.5": "2,5"}),
    ],
)
def test_number_is_spelled_as_terminal_needs(fit_text, pattern, expected):
    fitted = fit_text([("add milk", 'add "milk"')], number=pattern)
    copies = {text: fitted.list_copies(f"add {text}", "NUMBER") for text in expected}
    assert copies == {text: [value] if value else [] for text, value in expected.items()}


def test_string_keeps_spelling_of_number(shopping_featurizer):
    assert shopping_featurizer.list_copies("add seven up", "STRING") == ['"seven up"']
    assert shopping_featurizer.list_copies("add twelve", "STRING") == ['"twelve"']


def test_training_chooses_between_accepted_spellings(fit_text):
    fitted = fit_text([(f"add {n} jam", f'add {n}.0 "jam"') for n in (2, 3)], number=DECIMAL)
    assert "12.0" in fitted.list_copies("add twelve", "NUMBER")


def test_training_decides_meaning_of_separators(fit_text):
    points = fit_text([("go to 3,400", "at 3 400"), ("go to 5,6", "at 5 6")])
    assert points.list_words("go to 1,500") == ["go", "to", "1", ",", "500"]
    german = fit_text([("add 2,5 jam", 'add 2.5 "jam"')], number=DECIMAL)
    assert german.list_copies("add 1.500", "NUMBER") == ["1500"]
    units = fit_text([("add 5k jam", 'add 5 "jam"'), ("add 2kg jam", 'add 2 "jam"')])
    assert units.list_words("add 7k jam") == ["add", "7", "k", "jam"]


@pytest.mark.parametrize(
    ("pattern", "quote", "text", "expected"),
    [
        ("'([^']|'')*'", "'", "O'Cobalt", "'O''Cobalt'"),
        ("'([^']|'')*'", "'", r"C:\new", r"'C:\new'"),
        (r"'([^'\\]|\\.)*'", "'", "O'Cobalt", r"'O\'Cobalt'"),
        (r'"([^"\\]|\\.)*"', '"', r"C:\new", r'"C:\\new"'),
        (r'"([^"\\]|\\.)*"', '"', 'a 12" pie', r'"a 12\" pie"'),
        ("'[^']*'|\"[^\"]*\"", "'", "O'Cobalt", '"O\'Cobalt"'),
    ],
)
def test_quote_is_escaped_although_training_has_none(fit_text, pattern, quote, text, expected):
    fitted = fit_text(build_shopping_rows(quote), string=pattern)
    assert fitted.list_copies(f"add {text}", "STRING") == [expected]


def test_training_chooses_between_accepted_escapes(fit_text):
    rows = [("add O'Fern", "add 'O''Fern'"), ("add Jo's", "add 'Jo''s'")]
    fitted = fit_text(rows, string=r"'([^'\\]|''|\\.)*'")
    assert fitted.list_copies("add O'Cobalt", "STRING") == ["'O''Cobalt'"]


@pytest.mark.parametrize(
    ("words", "text", "expected"),
    [
        ({"우유를": "우유", "사과를": "사과", "밥을": "밥"}, "당근을", "당근"),
        ({"Peters": "Peter", "Annas": "Anna"}, "Jürgens", "Jürgen"),
        ({"воду": "вода", "рыбу": "рыба"}, "морковку", "морковка"),
    ],
)
def test_inflection_is_removed_from_new_value(fit_text, words, text, expected):
    fitted = fit_text([(f"add {word}", f'add "{value}"') for word, value in words.items()])
    assert fitted.list_copies(f"add {text}", "STRING") == [f'"{expected}"']


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("add kale.", "add kale"),
        ("remove sea salt?!", "remove sea salt"),
        ("remvoe milk", "remove milk"),
        ("dispaly", "display"),
        ("add kale adn mint", "add kale and mint"),
        ("add trhee eggs", "add 3 eggs"),
        ("add twnety five eggs", "add 25 eggs"),
        ("ADD KALE AND MINT", "add kale and mint"),
        ("Show The List", "show the list"),
        ("add shoe", "add shoe"),
        ("add lint", "add lint"),
        ("add sand", "add sand"),
    ],
)
def test_text_is_read_as_training_would_have_it(shopping_featurizer, text, expected):
    assert shopping_featurizer.list_words(text) == expected.split()


@pytest.mark.parametrize(
    ("text", "expected"),
    [("ADD KALE", "kale"), ("add Coke", "Coke"), ("add mlik", "mlik"), ('ADD "IBM"', "IBM")],
)
def test_value_is_recased_only_with_whole_text(shopping_featurizer, text, expected):
    assert shopping_featurizer.list_copies(text, "STRING") == [f'"{expected}"']


def test_value_takes_case_that_terminal_needs_in_lower_case_text(fit_text):
    fitted = fit_text([("add Milk", 'add "Milk"'), ("at 1 2", "at 1 2")], string='"[A-Z][a-z]+"')
    assert fitted.list_copies("add kale", "STRING") == ['"Kale"']


def test_significant_final_mark_is_kept(fit_text):
    rows = [(f"add {x} Inc.", f'add "{x} Inc."') for x in ("Acme", "Brio")]
    fitted = fit_text([*rows, ("milk", 'add "milk"'), ("milk?", 'remove "milk"')])
    assert fitted.conventions.significant_endings == ["?", "inc."]
    assert fitted.list_copies("add Zeta Inc.", "STRING") == ['"Zeta Inc."']
    assert fitted.list_copies("add Zeta.", "STRING") == ['"Zeta"']


@pytest.mark.parametrize(
    ("text", "program", "expected"),
    [
        ("add 2.5 rice", 'add 4 "rice"', True),
        ("add 2.5 rice", 'add 2 "rice"', True),
        ("add 1,500 rice", 'add 1 "rice"', True),
        ("add 1 500 rice", 'add 500 "rice"', True),
        ("add nineteen eighty rice", 'add 80 "rice"', True),
        ("add 2,5 rice", 'add 5 "rice"', True),
        ("add -50 rice", 'add 50 "rice"', True),
        ("add minus five rice", 'add 5 "rice"', True),
        ("add O’Hara", 'add "Hara"', True),
        ("add kale", 'add "milk"', True),
        ("add 1,500 rice", 'add 1500 "rice"', False),
        ("add twelve eggs", 'add 12 "eggs"', False),
        ("add 2.5 percent milk", 'add "2.5 percent milk"', False),
        ("between 10-20", "at 10 20", False),
        ("at 12:30", "at 12 30", False),
        ("display", "show", False),
    ],
)
def test_lost_value_is_detected(shopping_featurizer, text, program, expected):
    language = shopping_featurizer.language
    assert (
        has_lost_value(shopping_featurizer.normalize_text(text), language.parse(program), language)
        == expected
    )


def test_conversion_that_training_shows_is_not_lost_value(fit_text):
    fitted = fit_text([("add 2 packs of jam", 'add 20 "jam"'), ("add 3 jam", 'add 3 "jam"')])
    derivation = fitted.language.parse('add 20 "tea"')
    assert not has_lost_value(
        fitted.normalize_text("add 2 packs of tea"), derivation, fitted.language
    )
    assert has_lost_value(fitted.normalize_text("add 7 packs of tea"), derivation, fitted.language)


def test_run_without_conventions_detects_truncated_number(shopping_featurizer):
    derivation = shopping_featurizer.language.parse('add 1 "rice"')
    assert has_lost_value(Text("add 1,500 rice"), derivation, shopping_featurizer.language)
    assert not has_lost_value(
        Text("add a pack of 6 rice"), derivation, shopping_featurizer.language
    )


def test_uncopyable_values_are_counted(shopping_featurizer):
    rows = [
        ("add two jam", 'add 2 "jam"'),
        ("add a cola", 'add 1 "soda"'),
        ("add ale", 'add "ale"'),
    ]
    pairs = [(text, shopping_featurizer.language.parse(program)) for text, program in rows]
    assert count_uncopyable_values(shopping_featurizer.language, pairs) == (
        5,
        [(1, "NUMBER", "1"), (1, "STRING", '"soda"')],
    )


@given(
    st.lists(st.sampled_from([*"aßİ1５ ,.-'\"?½k를", "add", "ten", "ADD"]), max_size=12).map(
        "".join
    )
)
def test_words_of_random_text_are_ordered_spans(shopping_featurizer, raw):
    text = shopping_featurizer.normalize_text(raw)
    offsets = [offset for word in text.words for offset in (word.start, word.end)]
    assert offsets == sorted(offsets) and len(text.raw) == len(raw)
    assert has_lost_value(
        text, shopping_featurizer.language.parse('add "zzz"'), shopping_featurizer.language
    )
