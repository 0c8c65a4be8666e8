"""The study's conditions. Grape and lookup get the same settings, steps, seeds and data."""

from typing import Any, NamedTuple

# The precision of the values in scores.jsonl.
SCORE_DECIMALS = 3
# scores.jsonl was measured with `grape_weight_decay` equal to `weight_decay / grape_rate`. The
# configs of ATIS and Geo raise `weight_decay` from 0.05 to 0.3.
GRAPE_WEIGHT_DECAY = 0.5
_GRAPE_WEIGHT_DECAY_BY_DATASET = {"atis": 3.0, "geo": 3.0}
# The stored scores on ATIS are those of one model of the default size, unlike its config file.
ATIS_SETTINGS: dict[str, Any] = {"members": 1, "width": 128, "decoder_blocks": 2}
ATIS_SETTINGS |= {"learning_rate": 0.003, "dropout": 0.2, "weight_decay": 0.3, "validations": 4}
ATIS_SETTINGS |= {"whitening_interval": 4}


class Condition(NamedTuple):
    dataset: str
    seed_count: int
    # Overrides of the dataset's config file.
    settings: dict[str, Any]
    embeddings: tuple[str, ...] = ("grape", "lookup")
    split: str = "test"
    # Whether some rules are held out of training and added afterwards.
    has_added_rules: bool = False
    # Pretraining uses train's programs without their texts, and holds out a tenth of them.
    pretraining_epochs: int = 0

    @property
    def train_fraction(self) -> float:
        return self.settings.get("train_share", 1.0)

    def override_settings(self, **settings: Any) -> "Condition":
        return self._replace(settings=self.settings | settings)


def _build_condition(dataset: str, seed_count: int, **settings: Any) -> Condition:
    decay = _GRAPE_WEIGHT_DECAY_BY_DATASET.get(dataset, GRAPE_WEIGHT_DECAY)
    measured_settings = {"grape_weight_decay": decay, "cues": True, "swap_values": 0.4}
    dataset_settings = ATIS_SETTINGS if dataset == "atis" else {}
    return Condition(dataset, seed_count, measured_settings | dataset_settings | settings)


# Test scores by dataset and training set size: the points of the learning curves.
DATA_SIZE_CONDITIONS = {
    "atis": _build_condition("atis", 5, epochs=7),
    "jobs": _build_condition("jobs", 5, epochs=35),
    "geo": _build_condition("geo", 5, epochs=35),
    "hearthstone": _build_condition("hearthstone", 5, epochs=14),
    "django": _build_condition("django", 3, epochs=3),
    "strreg": _build_condition("strreg", 3, epochs=8),
    "atis-tenth": _build_condition("atis", 5, train_share=0.1, epochs=24, grafts=0.0),
    "django-tenth": _build_condition(
        "django", 3, train_share=0.1, epochs=10, grafts=0.0, min_word_count=4
    ),
    "strreg-tenth": _build_condition("strreg", 3, train_share=0.1, epochs=50),
    "atis-3%": _build_condition("atis", 3, train_share=0.03, epochs=50, grafts=0.0),
}
_UNMASKED = (
    DATA_SIZE_CONDITIONS["atis"]._replace(seed_count=3).override_settings(grammar_mask=False)
)

# The ablations and pretraining inform the defaults, so they are scored on dev.
_DEV_BASELINE = DATA_SIZE_CONDITIONS["atis-tenth"]._replace(seed_count=3, split="dev")
_GRAPE_ONLY = _DEV_BASELINE._replace(embeddings=("grape",))
ABLATION_CONDITIONS = {
    f"{key}={value}".lower(): _GRAPE_ONLY.override_settings(**{key: value})
    for key, value in (
        ("grape_spelling", False),
        ("grape_definitions", False),
        ("grape_neighbours", False),
        ("grape_beta", 1),
        ("grape_iterations", 9),
    )
}

CONDITIONS = {
    **DATA_SIZE_CONDITIONS,
    "atis-unmasked": _UNMASKED,
    "atis-added": _build_condition("atis", 3, epochs=5)._replace(has_added_rules=True),
    "atis-tenth-dev": _DEV_BASELINE,
    **ABLATION_CONDITIONS,
    "atis-tenth-pretrained": _DEV_BASELINE._replace(pretraining_epochs=3),
}
