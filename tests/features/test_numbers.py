from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grape_cli.features.numbers import find_numbers, list_number_spellings


def list_values(text, **options):
    return [f"{number.value:f}" for number in find_numbers(text, **options)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,500 or 1,50,000 or 1'500.25", "1500 150000 1500.25"),
        ("-50, −7, -$5.50 and minus five", "-50 -7 -5.50 -5"),
        ("10-20 or 5 minus 3", "10 20 5 3"),
        (".5 of 2.5k, 1e3 and 1.5 million", "0.5 2500 1000 1500000"),
        ("５０ or ２．５", "50 2.5"),
        ("2.5kg, 3개 and 買3個", "2.5 3 3"),
        ("1/2, 1½ and 1 3/4", "0.5 1.5 1.75"),
        ("Twenty-five, two hundred and five, two twelve inch", "25 205 2 12"),
        ("between one hundred and five hundred", "100 500"),
        ("between two thousand and five thousand", "2000 5000"),
        ("one million two hundred thousand and five", "1200005"),
        ("a dozen, half a dozen, two and a half, three point one four", "12 6 2.5 3.14"),
        ("5 and a half, two and a half million", "5.5 2500000"),
        ("twenty-first, two-thirds, three quarters", ""),
        ("12:30 1.2.3 2,5 1/3 x2 3fa85f 2.5m someone", ""),
    ],
)
def test_numbers_are_read_whole(text, expected):
    assert list_values(text) == expected.split()


def test_decimal_comma_swaps_separators():
    assert list_values("2,5 or 1.500 or 1.234,56", has_decimal_comma=True) == [
        "2.5",
        "1500",
        "1234.56",
    ]


@given(st.decimals(-(10**12), 10**12, places=3))
def test_formatted_number_keeps_its_value(value):
    assert [number.value for number in find_numbers(f"add {value:,f} now")] == [value]
    assert Decimal(list_number_spellings(value)[0]) == value


@given(st.text("019 ,./-eEk½５²", max_size=20))
def test_numbers_of_random_text_do_not_overlap(text):
    offsets = [offset for number in find_numbers(text) for offset in number[:2]]
    assert offsets == sorted(offsets)
