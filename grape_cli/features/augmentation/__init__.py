"""Data augmentation: new training examples made from existing ones."""
