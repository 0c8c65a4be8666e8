import pytest
from hypothesis import given
from hypothesis import strategies as st

from grape_cli.features.copying import CASE_TRANSFORMS, CopyTransform, Text, choose_copy_transforms


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("rivers in new mexico", '"new mexico"'),
        ("rivers in new\xa0mexico", "new mexico"),
        ("rivers in new mexico", "NewMexico"),
        ("say 'a, b' twice", "a, b"),
        ("mail me@example.org now", "me@example.org"),
        ("move by -1.5 cm", "-1.5"),
        ("東京の天気", "'東京'"),
        ("नई दिल्ली का मौसम", '"नई दिल्ली"'),
        ("go to Straße 007", "007"),
    ],
)
def test_induced_transforms_copy_the_value(text, value):
    assert Text(text).find_copies(value, choose_copy_transforms([(Text(text), value)] * 2))


@given(st.text("aB1 _-.é語", max_size=12), st.sampled_from(["keep", "lower", "upper"]), st.data())
def test_find_copies_matches_any_span_with_an_alphanumeric_character(prefix, case, data):
    text, transform = Text(prefix + " z"), CopyTransform(case, '"', '"')
    start = data.draw(st.integers(0, len(text.words) - 1))
    extra_word_count = data.draw(st.integers(0, len(text.words) - 1 - start))
    span = text.get_span(start, extra_word_count)
    if any(map(str.isalnum, CASE_TRANSFORMS[case](span))):
        assert (start, extra_word_count, 0) in text.find_copies(transform(span), [transform])
