# Sized to finish in about a minute on two cores.
steps: 500
validations: 2
dropout: 0.05
learning_rate: 0.005
normalize_text: true
