from grape_cli.features.copying import Text
from grape_cli.features.featurizer import ALIGNED_WORD


def test_aligned_word_is_covered_after_its_rule_is_applied(shop):
    task, corpus, network = shop.build_untrained(fold_rules=False, cues=True)
    (gift_rule,) = (i for i, rule in enumerate(task.grammar.rules) if '"gift"' in rule.rhs)
    get_aligned_rows = task.featurizer.align_words(Text("please Wrap two"))
    assert [get_aligned_rows(step) for step in (gift_rule, "2", "unseen")] == [[2], [3], []]
    example = corpus.items[4]  # wrap 4 red roses
    step_index, step_count = example.targets.tolist().index(gift_rule), len(example.steps)
    coverage_mask = network.primary.collate_examples([example]).steps.coverage_mask
    assert coverage_mask[:step_count, 1].tolist() == [x > step_index for x in range(step_count)]


def test_no_word_is_aligned_without_alignment_coverage(shop):
    _, corpus, _ = shop.build_untrained(cues=False)
    assert all((example.copies[:, 3] != ALIGNED_WORD).all() for example in corpus.items)
