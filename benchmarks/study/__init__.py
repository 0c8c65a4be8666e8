"""Grape against a lookup table, across benchmarks, training set sizes and seeds."""
