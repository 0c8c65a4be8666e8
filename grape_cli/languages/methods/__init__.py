"""Methods as syntax trees with masked names, for method naming."""
