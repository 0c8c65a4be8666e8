# Chosen on a held-out quarter of train. The run itself trains on all of it.
holdout: 0
dropout: 0.25
label_smoothing: 0.1
epochs: 50
margin: 4
