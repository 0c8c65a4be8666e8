# Numbers and constants are copied, so the model need not distinguish them.
mask_digits: true
prefer_copies: true
epochs: 30
word_dropout: 0.1
grafts: 0.8
label_smoothing: 0.03
validations: 1
beam: 10
margin: 8
reverse: 0.7
# The settings above were chosen on dev together with these.
cues: true
swap_values: 0.4
grape_weight_decay: 0.5
