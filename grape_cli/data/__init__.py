"""Examples and datasets: readers, benchmarks, splits, parsing and validation."""
