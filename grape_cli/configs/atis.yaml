# On dev, three small models score a point above one of the default size trained for 18 epochs.
members: 3
width: 96
decoder_blocks: 1
epochs: 14
learning_rate: 0.006
dropout: 0.12
weight_decay: 0.2
validations: 1
# On dev, the reconstruction model does not improve on word alignment.
reverse: 0
rerank: 0.3
# The settings above were chosen on dev together with these.
whitening_interval: 8
cues: true
grape_weight_decay: 3
