min_value_count: 2
epochs: 5
validations: 2
