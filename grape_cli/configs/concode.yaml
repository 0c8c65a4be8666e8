min_value_count: 2
dropout: 0.1
