"""Nearest neighbours by cosine similarity."""

import numpy as np


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale rows to unit norm. A zero row stays zero, so its similarity to every row is 0."""
    vectors = vectors.astype(np.float64)
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(norms > 0, norms, 1)


def find_nearest_rows(vectors: np.ndarray, row: int, count: int) -> list[tuple[int, float]]:
    """Return the `count` rows nearest to `row`, with their similarity. Ties are in id order."""
    unit_vectors = normalize_rows(vectors)
    similarities = np.clip(unit_vectors @ unit_vectors[row], -1, 1)
    order = np.argsort(-similarities, kind="stable")
    return [(int(index), float(similarities[index])) for index in order[order != row][:count]]
