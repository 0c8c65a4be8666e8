# On dev, three small models score above one model of either size.
members: 3
width: 96
decoder_blocks: 1
epochs: 30
batch_size: 8
learning_rate: 0.005
dropout: 0.12
length_bonus: 0.02
validations: 1
length_noise: 0.2
margin: 4
# The settings above were chosen on dev together with these.
whitening_interval: 8
cues: true
swap_values: 0.4
grape_weight_decay: 0.5
