"""The training pipeline, which is the same for every task."""
