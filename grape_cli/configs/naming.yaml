# A name is a flat list, so the decoder needs no tree layers.
ast_blocks: 0
decoder_blocks: 1
min_word_count: 3
max_words: 6000
max_values: 1000
batch_size: 128
dropout: 0.1
# Many of a new project's words are out of vocabulary.
word_dropout: 0.25
beam: 16
length_bonus: 0.5
validations: 4
grafts: 0
reverse: 0
grape_interval: 1
grape_rate: 1
grape_spelling: false
