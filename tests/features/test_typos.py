from tokenizers import Tokenizer, models

from grape_cli.features.typos import TypoIndex


def test_keywords_within_one_edit_are_ranked_by_kind_of_error():
    costs = TypoIndex(["form", "fort", "from", "forum", "farms"]).find_keywords("form")
    assert costs.keys() == {"form", "fort", "from", "forum"}
    assert costs["from"] < costs["fort"]


def test_encoder_vocabulary_is_dictionary():
    vocabulary = {word: index for index, word in enumerate(["[UNK]", "room", "cookie", "roam"])}
    typos = TypoIndex([], Tokenizer(models.WordPiece(vocabulary)))
    assert typos.is_dictionary_word("cookies") and not typos.is_dictionary_word("roxm")
    assert [typos.find_dictionary_word(word) for word in ("roxm", "zebra")] == ["room", "zebra"]
