"""Upgrading the documents of an earlier run format, in memory. The files are never rewritten.

Each step uses literal values: those that reproduce the behaviour of the release that it migrates.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from grape_cli.storage.schema import RUN_FORMAT_VERSION

Document = dict[str, Any]


class Migration(NamedTuple):
    manifest: Callable[[Document], Document]
    vocabulary: Callable[[Document], Document]


def _migrate_manifest_v1(manifest: Document) -> Document:
    added_settings = {
        "members": 1,
        "encoder": None,
        "encoder_rate": 0.0001,
        "train_share": 1.0,
        "stretch": 1.0,
        "grape_rate": 1.0,
        "grape_interval": 1,
        "reverse_interval": None,
        "grafts": 0.0,
        "margin": 8.0,
        "reverse": 0.0,
    }
    return manifest | {"encoder": None, "settings": added_settings | manifest["settings"]}


def _migrate_manifest_v2(manifest: Document) -> Document:
    added_settings = {
        "grape_definitions": True,
        "grape_neighbours": True,
        "grape_spelling": False,
        "cues": False,
        "shortcut": False,
    }
    return manifest | {"settings": added_settings | manifest["settings"]}


def _migrate_manifest_v3(manifest: Document) -> Document:
    """Adam ignored `weight_decay`, and Grape's decay was not scaled by `grape_rate`."""
    settings = manifest["settings"]
    weight_decay = settings["weight_decay"] if settings["optimizer"] == "muon" else 0.0
    changed_settings = {
        "weight_decay": weight_decay,
        "grape_weight_decay": weight_decay / settings["grape_rate"],
        "gradient_accumulation_steps": 1,
        "bucket_by": "total",
        "whitening_interval": 4,
        "linking": False,
        "sibling_substitution_rate": 0.0,
        "link_weight": 1.0,
        "normalize_text": False,
    }
    return manifest | {"settings": settings | changed_settings, "data": None, "replay": []}


def _migrate_vocabulary_v3(vocabulary: Document) -> Document:
    added_fields: Document = {
        "private_rules": None,
        "synonyms": [],
        "mention_rates": {},
        "use_rates": {},
        "event_counts": {},
        "forms": [[*form, ""] for form in vocabulary["forms"]],
        "conventions": None,
    }
    return {"fallback": "", "values": []} | vocabulary | added_fields


# By the version that each step upgrades from.
MIGRATIONS = {
    1: Migration(_migrate_manifest_v1, lambda vocabulary: vocabulary | {"pretrained": None}),
    2: Migration(_migrate_manifest_v2, lambda vocabulary: vocabulary),
    3: Migration(
        _migrate_manifest_v3,
        _migrate_vocabulary_v3,
    ),
}


def migrate_manifest(manifest: Document) -> Document:
    """`format_version` keeps its stored value, which the run's other files still have."""
    for version in range(manifest["format_version"], RUN_FORMAT_VERSION):
        manifest = MIGRATIONS[version].manifest(manifest)
    return manifest


def migrate_vocabulary(vocabulary: Document, stored_version: int) -> Document:
    for version in range(stored_version, RUN_FORMAT_VERSION):
        vocabulary = MIGRATIONS[version].vocabulary(vocabulary)
    return vocabulary
