"""Settings: their defaults, the presets, and the layers that override them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from grape_cli.core import limits
from grape_cli.core.errors import GrapeError, build_unknown_name_error
from grape_cli.core.files import read_text

CONFIG_DIRECTORY = Path(__file__).parent
Fraction = Annotated[float, Field(ge=0, lt=1)]
PositiveInt = Annotated[int, Field(ge=1)]
BlockCount = Annotated[int, Field(ge=0, le=48)]
PositiveFloat = Annotated[float, Field(gt=0)]


class FeatureSettings(NamedTuple):
    """The settings that the vocabulary and the encoded examples depend on: their cache key."""

    min_word_count: int
    max_words: int
    min_value_count: int
    max_values: int
    max_nodes: int
    window: int
    mask_digits: bool
    fold_rules: bool
    prefer_copies: bool
    alignment_coverage: bool
    uses_translation_table: bool
    linking: bool
    # Whether an encoder reads whole texts, and not only single words for linking.
    has_contextual_encoder: bool
    normalize_text: bool


class Architecture(BaseModel):
    """The settings that determine the model's parameters. `--init-from` inherits them."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, serialize_by_alias=True
    )

    embedding: Literal["grape", "lookup-text", "lookup"] = "grape"
    grape_iterations: Annotated[int, Field(ge=1, le=48)] = 2
    grape_beta: PositiveFloat = 2.0
    grape_residual: bool = True
    grape_definitions: bool = True
    grape_neighbours: bool = True
    stem_features: bool = Field(True, alias="grape_spelling")

    width: Annotated[int, Field(ge=8, le=4096, multiple_of=2)] = 128
    heads: PositiveInt = 4
    reader_blocks: BlockCount = 2
    ast_blocks: BlockCount = 1
    decoder_blocks: BlockCount = 2
    feed_forward: Annotated[int, Field(ge=1, le=16)] = 2
    norm_first: bool = True
    recurrent: bool = True
    character_gating: bool = False
    definition_gating: bool = False
    convolution: bool = False
    tree_convolution: bool = True
    frontier_input: bool = True
    coverage: bool = True
    alignment_coverage: bool = Field(False, alias="cues")
    lexical_bias: bool = Field(True, alias="shortcut")
    linking: bool = False
    pointer: Literal["dot", "additive"] = "dot"
    fold_rules: bool = True
    mask_digits: bool = False
    prefer_copies: bool = False
    graph_steps: Annotated[int, Field(ge=1, le=48)] = 1


class Settings(Architecture):
    """docs/training.md documents each setting. None selects a value from the size of the data."""

    preset: str = "cpu"
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0

    ensemble_size: Annotated[int, Field(ge=1, le=64)] | None = Field(1, alias="members")
    encoder: Annotated[str, Field(min_length=1)] | None = None
    encoder_rate: Annotated[float, Field(ge=0)] = 1e-4

    holdout: Fraction = 0.1
    train_fraction: Annotated[float, Field(gt=0, le=1)] = Field(1.0, alias="train_share")
    normalize_text: bool = False
    min_word_count: PositiveInt = 2
    max_words: PositiveInt = 20_000
    min_value_count: PositiveInt = 1
    max_values: PositiveInt = 1000
    window: Annotated[int, Field(ge=8, le=4096)] = 1024
    max_nodes: Annotated[int, Field(ge=1, le=limits.MAX_METHOD_NODES)] = 64

    steps: PositiveInt | None = None
    epochs: PositiveFloat | None = None
    minutes: PositiveFloat | None = None
    budget_multiplier: PositiveFloat = Field(1.0, alias="stretch")
    batch_size: PositiveInt | None = None
    length_noise: Annotated[float, Field(ge=0)] | None = None
    bucket_by: Literal["total", "longest"] | None = None
    batch_tokens: PositiveInt = 8192
    gradient_accumulation_steps: PositiveInt = 1
    grape_rate: PositiveFloat = 0.1
    grape_interval: PositiveInt = 3
    reconstruction_interval: PositiveInt | None = Field(None, alias="reverse_interval")
    optimizer: Literal["muon", "adam"] = "muon"
    whitening_interval: PositiveInt = 4
    learning_rate: PositiveFloat = 0.003
    schedule: Literal["decay", "constant"] = "decay"
    weight_decay: Annotated[float, Field(ge=0)] = 0.05
    grape_weight_decay: Annotated[float, Field(ge=0)] | None = None
    dropout: Fraction = 0.2
    word_dropout: Fraction = 0.05
    subtree_substitution_rate: Fraction | None = Field(None, alias="grafts")
    value_substitution_rate: Fraction = Field(0.0, alias="swap_values")
    sibling_substitution_rate: Fraction | None = None
    label_smoothing: Fraction = 0.05
    grammar_mask: bool = True
    precision: Literal["auto", "float32"] = "auto"
    validations: PositiveInt = 6

    beam: Annotated[int, Field(ge=1, le=1000)] = 5
    margin: PositiveFloat = 2.5
    alignment_weight: Annotated[float, Field(ge=0, le=10)] = Field(0.15, alias="rerank")
    reconstruction_weight: Annotated[float, Field(ge=0, le=10)] = Field(0.25, alias="reverse")
    link_weight: Annotated[float, Field(ge=0, le=10)] = 1.0
    length_bonus: Annotated[float, Field(ge=0, le=2)] = 0.0

    @field_validator("encoder")
    @classmethod
    def parse_encoder(cls, name: str | None) -> str | None:
        return None if name == "none" else name

    @property
    def features(self) -> FeatureSettings:
        return FeatureSettings(
            min_word_count=self.min_word_count,
            max_words=self.max_words,
            min_value_count=self.min_value_count,
            max_values=self.max_values,
            max_nodes=self.max_nodes,
            window=self.window,
            mask_digits=self.mask_digits,
            fold_rules=self.fold_rules,
            prefer_copies=self.prefer_copies,
            alignment_coverage=self.alignment_coverage,
            uses_translation_table=self.alignment_coverage or self.alignment_weight > 0,
            linking=self.linking,
            has_contextual_encoder=self.encoder_rate > 0 or not self.linking,
            normalize_text=self.normalize_text,
        )


BUDGET_KEYS = ("steps", "epochs", "minutes")


PRESETS: dict[str, dict[str, Any]] = {
    "cpu": {},
    "gpu": {"width": 256, "heads": 8, "grape_iterations": 3},
    "best": {"members": 4, "stretch": 1.5, "beam": 10, "margin": 8.0},
    "paper": {
        "members": 1,
        "grape_iterations": 9,
        "grape_spelling": False,
        "width": 256,
        "heads": 8,
        "reader_blocks": 6,
        "ast_blocks": 5,
        "decoder_blocks": 5,
        "feed_forward": 4,
        "norm_first": False,
        "recurrent": False,
        "character_gating": True,
        "definition_gating": True,
        "convolution": True,
        "tree_convolution": True,
        "frontier_input": False,
        "coverage": False,
        "cues": False,
        "shortcut": False,
        "linking": False,
        "pointer": "additive",
        "fold_rules": False,
        "mask_digits": False,
        "prefer_copies": False,
        "optimizer": "adam",
        "learning_rate": 1e-4,
        "schedule": "constant",
        "weight_decay": 0.0,
        "grape_weight_decay": None,
        "dropout": 0.15,
        "word_dropout": 0.0,
        "swap_values": 0.0,
        "label_smoothing": 0.0,
        "grammar_mask": False,
        "beam": 5,
        "rerank": 0.0,
        "reverse": 0.0,
        "margin": 8.0,
        "grafts": 0.0,
        "grape_rate": 1.0,
        "grape_interval": 1,
        "length_bonus": 0.0,
    },
}


def list_setting_keys(model: type[Architecture] = Settings) -> list[str]:
    """Return the names that users write and runs store, which are the fields' aliases."""
    return [field.alias or name for name, field in model.model_fields.items()]


def validate_settings(values: Mapping[str, Any], location: str = "") -> Settings:
    prefix = f"{location}: " if location else ""
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        detail = error.errors()[0]
        key = str(detail["loc"][0]) if detail["loc"] else "settings"
        if detail["type"] == "extra_forbidden":
            raise GrapeError(
                f"{prefix}{build_unknown_name_error('setting', key, list_setting_keys())}"
            ) from None
        raise GrapeError(f"{prefix}{key} = {detail['input']!r}: {detail['msg']}") from None


def merge_settings(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Later layers take precedence, and a layer that sets one of `BUDGET_KEYS` clears the rest."""
    merged: dict[str, Any] = {}
    for layer in layers:
        budgets = [key for key in BUDGET_KEYS if layer.get(key) is not None]
        if len(budgets) > 1:
            raise GrapeError(f"give one budget, not both {budgets[0]} and {budgets[1]}")
        merged |= (dict.fromkeys(BUDGET_KEYS) if budgets else {}) | dict(layer)
    return merged


def resolve_settings(
    config_names: Sequence[str],
    overrides: Mapping[str, Any],
    device: str = "cpu",
    inherited: Mapping | None = None,
) -> Settings:
    """In rising precedence: defaults, bundled configs, the preset, `inherited`, `overrides`."""
    preset = overrides.get("preset") or ("gpu" if device == "cuda" else "cpu")
    if preset not in PRESETS:
        raise build_unknown_name_error("preset", preset, PRESETS)
    paths = (CONFIG_DIRECTORY / f"{name}.yaml" for name in config_names)
    bundled = [read_config(path) for path in paths if path.is_file()]
    # Only `gpu` ranks below the bundled configs, whose learning rates suit the widths they set.
    defaults = [PRESETS[preset], *bundled] if preset == "gpu" else [*bundled, PRESETS[preset]]
    layers = [*defaults, inherited or {}, overrides, {"preset": preset}]
    if any(overrides.get(budget) for budget in BUDGET_KEYS):
        layers.append({"stretch": overrides.get("stretch", 1.0)})
    settings = validate_settings(merge_settings(*layers))
    if settings.embedding == "lookup" and settings.linking:
        if overrides.get("linking"):
            raise GrapeError("embedding lookup reads no definitions; for linking, use lookup-text")
        settings = settings.model_copy(update={"linking": False})
    if settings.width % settings.heads:
        raise GrapeError(f"width ({settings.width}) must be a multiple of heads ({settings.heads})")
    return settings


def read_config(path: Path) -> dict[str, Any]:
    text = read_text(path, 2**20)
    try:
        # Scalars stay strings, for pydantic to convert: YAML would read 010 as 8.
        root = yaml.compose(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        location = f"{path}:{mark.line + 1}" if mark else path
        raise GrapeError(
            f"{location}: not valid YAML: {getattr(error, 'problem', error)}"
        ) from None
    if root is None:
        return {}
    if not isinstance(root, yaml.MappingNode):
        raise GrapeError(f"{path}:{root.start_mark.line + 1}: expected lines like 'width: 128'")
    values: dict[str, Any] = {}
    for key, value in root.value:
        location = f"{path}:{key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode) or not isinstance(value, yaml.ScalarNode):
            raise GrapeError(f"{location}: settings are not nested; write lines like 'width: 128'")
        if key.value in values:
            raise GrapeError(f"{location}: {key.value!r} is set twice")
        values |= _parse_setting(key.value, value.value, location)
    return values


def read_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for assignment in assignments:
        key, separator, value = assignment.partition("=")
        if not separator:
            raise GrapeError(f"--set takes KEY=VALUE, such as width=256, not {assignment!r}")
        values |= _parse_setting(key.strip(), value.strip(), "--set")
    return values


def _parse_setting(key: str, text: str, location: str) -> dict[str, Any]:
    value = None if text in ("", "~", "null") else text
    return {key: validate_settings({key: value}, location).model_dump()[key]}
