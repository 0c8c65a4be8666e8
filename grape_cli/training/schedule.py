"""The training budget, the batch size and the learning-rate schedule."""

import numpy as np

from grape_cli.configs.settings import BUDGET_KEYS, Settings

# The default budget is this many epochs, within the bounds on steps and on words and steps seen.
_DEFAULT_EPOCHS = 50
_MIN_STEPS, _MAX_STEPS, _MAX_TOKENS = 400, 5000, 10_000_000
_MIN_LINKING_STEPS = 500
# An ensemble of unset size has as many members as fit this many words and steps: a few minutes.
_ENSEMBLE_TOKENS, _MAX_ENSEMBLE_SIZE = 1_600_000, 3
# A model soon overfits fewer examples than this.
_SMALL_DATASET_SIZE = 3000


def fit_settings_to_data(settings: Settings, sizes: np.ndarray) -> Settings:
    """Fill in the unset settings that depend on the number and `sizes` of the training items."""
    item_count, mean_size = len(sizes), float(sizes.mean())
    is_small = item_count < _SMALL_DATASET_SIZE
    batch_size = settings.batch_size or min(
        16 if item_count < 2000 else 32 if item_count < 10_000 else 64,
        max(8, int(2500 / mean_size)),
    )
    steps = min(
        _DEFAULT_EPOCHS * item_count / batch_size,
        _MAX_STEPS,
        _MAX_TOKENS / (batch_size * mean_size),
    )
    # Synthetic pairs take longer to learn than a few real ones.
    steps = max(round(steps), _MIN_LINKING_STEPS if settings.linking else _MIN_STEPS)
    member_count = int(_ENSEMBLE_TOKENS / (steps * batch_size * mean_size))
    defaults = {
        "ensemble_size": min(max(member_count, 1), _MAX_ENSEMBLE_SIZE),
        "batch_size": batch_size,
        "length_noise": 0.7 if is_small else 0.1,
        "bucket_by": "total" if is_small else "longest",
        "subtree_substitution_rate": 0.5 if is_small else 0.0,
        "sibling_substitution_rate": (0.5 if is_small else 0.1) if settings.linking else 0.0,
        "reconstruction_interval": 1 if is_small else 2,
    }
    if not any(getattr(settings, key) for key in BUDGET_KEYS):
        defaults["steps"] = steps
    update = {name: value for name, value in defaults.items() if getattr(settings, name) is None}
    return settings.model_copy(update=update)


def compute_progress(settings: Settings, step_count: int, epochs: float, seconds: float) -> float:
    """Return the fraction of the budget that is used."""
    if settings.minutes:
        progress = seconds / 60 / settings.minutes
    else:
        progress = (
            epochs / settings.epochs if settings.epochs else step_count / (settings.steps or 1)
        )
    return min(progress / settings.budget_multiplier, 1.0)


def compute_learning_rate(settings: Settings, step_index: int, progress: float) -> float:
    """A short warm-up, a plateau, and a linear decay over the last 70% of the budget."""
    if settings.schedule == "constant":
        return settings.learning_rate
    warmup = max((step_index + 1) / 100, progress / 0.1)
    return settings.learning_rate * min(warmup, 1.0, (1 - progress) / 0.7)
