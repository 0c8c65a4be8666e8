from grape_cli.features.alignment.ibm1 import fit_translation_table, score_alignment
from grape_cli.features.copying import Text


def test_program_that_omits_a_word_has_a_lower_alignment_score():
    pairs = [("red cars", (0, 1)), ("cars", (0,)), ("red vans", (2, 1)), ("vans", (2,))]
    table = fit_translation_table([(Text(text), derivation) for text, derivation in pairs * 5])
    complete_score, partial_score = score_alignment(table, Text("red cars"), [(0, 1), (0,)])
    assert complete_score > partial_score + 1
    assert score_alignment(table, Text("cars Oslo"), [(0, "oslo")])[0] > complete_score - 1
