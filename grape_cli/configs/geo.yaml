# Chosen on held-out parts of train. The run itself trains on all of it.
holdout: 0
dropout: 0.25
label_smoothing: 0.1
epochs: 80
weight_decay: 0.3
margin: 8
# The settings above were chosen on dev together with these.
cues: true
grape_weight_decay: 3
