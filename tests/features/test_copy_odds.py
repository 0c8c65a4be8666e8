from grape_cli.features.copy_odds import compute_copy_log_odds, count_copies, find_copied_words
from grape_cli.features.copying import Text


def test_part_of_a_value_is_not_a_copied_word():
    text, derivation = Text("a Grand Canal tour"), (0, '"grand_canal"')
    assert find_copied_words(text, derivation).tolist() == [False, True, True, False]


def test_new_numbers_have_high_odds_and_function_words_low_odds():
    pairs = [(Text(f"buy {count} for {name}"), (0, str(count))) for count, name in enumerate("xyz")]
    counts = count_copies(pairs, {"buy", "for"})
    assert (compute_copy_log_odds(Text("buy 70 for w"), counts) > 0).tolist() == [0, 1, 0, 0]
    assert not any(context.endswith((" x", " 1")) for context in counts if "word" in context)
