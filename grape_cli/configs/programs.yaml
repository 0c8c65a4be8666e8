window: 128
dropout: 0.05
label_smoothing: 0
grafts: 0
reverse: 0
