"""Unsupervised alignment of words with the steps of a derivation."""
