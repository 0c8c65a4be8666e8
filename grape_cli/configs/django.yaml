# Dev and test come from other files than train, so most of their identifiers are unknown words.
min_word_count: 12
word_dropout: 0.08
min_value_count: 3
epochs: 13
batch_tokens: 4096
# The settings above were chosen on dev together with these.
whitening_interval: 8
cues: true
swap_values: 0.4
grape_weight_decay: 0.5
