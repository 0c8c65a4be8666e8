# Applied after user-pairs.yaml below 1,000 pairs. Chosen on few-shot dev data: see docs/few-shot.md.
holdout: 0
min_word_count: 1
word_dropout: 0.15
reverse: 0
rerank: 0
label_smoothing: 0.02
members: null
beam: 24
margin: 10
link_weight: 1
