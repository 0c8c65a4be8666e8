from grape_cli.data.examples import Example
from grape_cli.features.featurizer import STEM_COLUMNS
from tests.nn.helpers import decode_examples


def test_lexical_bias_favours_the_rule_with_a_words_stems_before_training(shop):
    def compute_log_prob_gain(**overrides):
        task, _, network = shop.build_untrained(width=128, fold_rules=False, **overrides)
        (gift_rule,) = (i for i, rule in enumerate(task.grammar.rules) if '"gift"' in rule.rhs)
        log_probs = []
        for word in "gifts", "zzzzz":
            (example,) = task.encode_examples([Example(f"{word} " * 9, 'buy gift(2 x "a")')]).items
            assert example.words[1, STEM_COLUMNS].any() == (word == "gifts")
            step_index = example.targets.tolist().index(gift_rule)
            log_probs.append(decode_examples(network.primary, [example]).log_probs[step_index])
        return (log_probs[0] - log_probs[1]).item()

    baselines = compute_log_prob_gain(embedding="lookup"), compute_log_prob_gain(shortcut=False)
    assert compute_log_prob_gain() > 0.3 + max(baselines)
