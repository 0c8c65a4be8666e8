window: 128
dropout: 0.05
epochs: 5
label_smoothing: 0
grafts: 0
reverse: 0
