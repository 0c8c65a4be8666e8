# A user's own pairs, in any number. The benchmarks' files replace this one.
linking: true
encoder_rate: 0
normalize_text: true
# Without it, a phrase with a known word is cut to that word: `sea salt` is copied as `salt`.
swap_values: 0.4
# The link reranker is fitted to a few dozen pairs, and would overrule a better model.
link_weight: 0.3
