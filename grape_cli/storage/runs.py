"""A run's directory: reading and writing the files that need no torch."""

__lazy_modules__ = [
    "filelock",
    "grape_cli.configs.settings",
    "grape_cli.data.examples",
    "grape_cli.features.vocabulary",
    "yaml",
]

import gzip
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import filelock
import yaml

from grape_cli.configs.settings import Settings, list_setting_keys, validate_settings
from grape_cli.core.errors import GrapeError
from grape_cli.core.files import read_text, write_atomic
from grape_cli.data.examples import DatasetSpec
from grape_cli.features.vocabulary import Vocabulary
from grape_cli.grammar.rules import Grammar
from grape_cli.storage import serialization
from grape_cli.storage.checksums import (
    encode_document,
    hash_bytes,
    report_corruption,
    verify_document,
)
from grape_cli.storage.migrations import migrate_manifest, migrate_vocabulary
from grape_cli.storage.schema import (
    RUN_FORMAT_VERSION,
    GrammarRecord,
    Record,
    RunManifest,
    ValidationRecord,
    VocabularyRecord,
    check_version,
)

MANIFEST_FILE = "run.json"
CONFIG_FILE = "config.yaml"
GRAMMAR_FILE = "grammar.json"
VOCABULARY_FILE = "vocab.json"
TRAIN_HASHES_FILE = "seen.json.gz"
HISTORY_FILE = "metrics.jsonl"
CALIBRATION_FILE = "calibration.json"
MODEL_FILE = "model.safetensors"
ENCODER_FILE = "encoder.safetensors"
EMBEDDINGS_FILE = "embeddings.safetensors"
RESUME_FILE = "resume.safetensors"
LOCK_FILE = ".grape-lock"
RUN_FILES = (
    *(MANIFEST_FILE, CONFIG_FILE, GRAMMAR_FILE, VOCABULARY_FILE, TRAIN_HASHES_FILE),
    *(HISTORY_FILE, MODEL_FILE, ENCODER_FILE, EMBEDDINGS_FILE, RESUME_FILE, LOCK_FILE),
    CALIBRATION_FILE,
)


@dataclass(frozen=True)
class Run:
    path: Path

    @property
    def has_manifest(self) -> bool:
        return (self.path / MANIFEST_FILE).is_file()

    @property
    def has_checkpoint(self) -> bool:
        return (self.path / MODEL_FILE).is_file()

    @cached_property
    def manifest(self) -> RunManifest:
        if not self.has_manifest:
            reason = f"it has no {MANIFEST_FILE}" if self.path.is_dir() else "no such directory"
            raise GrapeError(f"{self.path} is not a run: {reason}")
        with report_corruption(self.path / MANIFEST_FILE, ZeroDivisionError):
            document = json.loads(read_text(self.path / MANIFEST_FILE))
            check_version(self.path, document["format_version"], RUN_FORMAT_VERSION)
            return RunManifest.model_validate(migrate_manifest(verify_document(document)))

    @cached_property
    def settings(self) -> Settings:
        path = self.path / MANIFEST_FILE
        with report_corruption(path):
            if missing_keys := set(list_setting_keys()) - set(self.manifest.settings):
                raise ValueError(f"it lacks the setting {min(missing_keys)!r}")
        return validate_settings(self.manifest.settings, str(path))

    @cached_property
    def grammar(self) -> Grammar:
        """The grammar with the lexical rules that training added."""
        with self._read_fixed_file(GRAMMAR_FILE) as document:
            return serialization.deserialize_grammar(GrammarRecord.model_validate(document))

    @cached_property
    def dataset_spec(self) -> DatasetSpec:
        return serialization.deserialize_dataset_spec(self.manifest, self.grammar)

    def read_vocabulary(self) -> Vocabulary:
        with self._read_fixed_file(VOCABULARY_FILE) as document:
            document = migrate_vocabulary(document, self.manifest.format_version)
            return serialization.deserialize_vocabulary(VocabularyRecord.model_validate(document))

    def read_train_hashes(self) -> set[str]:
        with self._read_fixed_file(TRAIN_HASHES_FILE) as hashes:
            return set(hashes)

    def read_history(self) -> list[ValidationRecord]:
        return self.read_records(HISTORY_FILE, ValidationRecord)

    def read_records[R: Record](self, name: str, record_type: type[R]) -> list[R]:
        """Read a file of one checksummed record on each line. A missing file has none."""
        path = self.path / name
        lines = read_text(path).split("\n") if path.is_file() else []
        with report_corruption(path):
            return [
                record_type.model_validate(verify_document(json.loads(line)))
                for line in lines
                if line
            ]

    def write_records(self, name: str, records: Iterable[Record]) -> None:
        lines = (encode_document(record.model_dump()) + "\n" for record in records)
        write_atomic(self.path / name, "".join(lines))

    def write_fixed_files(
        self, grammar: Grammar, vocabulary: Vocabulary, train_hashes: set[str], settings: Settings
    ) -> dict[str, str]:
        """Write the files that never change, and return their checksums for the manifest."""
        documents = {
            GRAMMAR_FILE: serialization.serialize_grammar(grammar).model_dump(),
            VOCABULARY_FILE: serialization.serialize_vocabulary(vocabulary).model_dump(),
            TRAIN_HASHES_FILE: sorted(train_hashes),
        }
        contents = {name: (json.dumps(value) + "\n").encode() for name, value in documents.items()}
        contents[CONFIG_FILE] = yaml.safe_dump(settings.model_dump(), sort_keys=False).encode()
        for name, content in contents.items():
            is_gzipped = name.endswith(".gz")
            write_atomic(self.path / name, gzip.compress(content, 3) if is_gzipped else content)
        return {name: hash_bytes(content) for name, content in contents.items()}

    def list_data_paths(self) -> list[Path]:
        """Return the data files that the run refers to, whether or not they still exist."""
        options = self.manifest.data.run_relative_paths if self.manifest.data else {}
        return [self.path / path for paths in options.values() for path in paths]

    def has_modified_config(self) -> bool:
        """Whether config.yaml, which is only a copy of the manifest's settings, was changed."""
        path, expected_checksum = self.path / CONFIG_FILE, self.manifest.checksums.get(CONFIG_FILE)
        if expected_checksum is None or not path.is_file():
            return False
        return hash_bytes(path.read_bytes().replace(b"\r\n", b"\n")) != expected_checksum

    def get_state(self) -> Literal["finished", "training", "stopped"]:
        history = self.read_history()
        if history and history[-1].progress >= 1 and not (self.path / RESUME_FILE).exists():
            return "finished"
        try:
            with self.acquire_lock():
                return "stopped"
        except GrapeError:
            return "training"

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Exclude other trainers. The operating system releases the lock if the process dies."""
        lock = filelock.FileLock(self.path / LOCK_FILE, timeout=0.2)
        try:
            lock.acquire()
        except filelock.Timeout as error:
            raise GrapeError(f"{self.path} is being trained by another process") from error
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def _read_fixed_file(self, name: str) -> Iterator[Any]:
        """Yield a verified JSON file's content, and report errors in the block as corruption."""
        text = read_text(self.path / name)
        with report_corruption(self.path / name):
            checksum = hash_bytes(text.encode())
            if checksum != self.manifest.checksums.get(name, checksum):
                raise ValueError(f"its checksum is not the one in {MANIFEST_FILE}")
            yield json.loads(text)


def get_best_dev_score(history: Sequence[ValidationRecord]) -> float | None:
    """Return the dev score of the checkpoint that the run keeps."""
    return next((record.dev_score for record in reversed(history) if record.best), None)
