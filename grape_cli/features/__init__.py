"""The conversion of texts and derivations to the networks' input arrays."""
