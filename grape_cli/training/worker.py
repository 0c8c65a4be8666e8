"""The ranks other than 0 in distributed training. They read no files: rank 0 sends each job."""

import json
import sys
from contextlib import suppress
from pathlib import Path

import safetensors.torch

from grape_cli.configs.settings import validate_settings
from grape_cli.core.cache import deserialize_entry, serialize_entry
from grape_cli.core.errors import GrapeError, Interrupted
from grape_cli.nn.word_encoder import WordEncoder
from grape_cli.storage import serialization
from grape_cli.storage.checkpoints import serialize_tensors
from grape_cli.storage.schema import (
    GrammarRecord,
    RunManifest,
    TrainerStateRecord,
    VocabularyRecord,
)
from grape_cli.storage.splits import deserialize_split, serialize_split
from grape_cli.tasks import TASKS
from grape_cli.training.distributed import DistributedProcessGroup, close_process_group
from grape_cli.training.trainer import Trainer


def serialize_job(trainer: Trainer, manifest: RunManifest) -> list[bytes]:
    """Return JSON documents, the training split as a NumPy archive, and the tensors."""
    tensors, state = trainer.get_snapshot()
    records = [
        manifest,
        serialization.serialize_grammar(trainer.task.grammar),
        serialization.serialize_vocabulary(trainer.task.featurizer.vocabulary),
        state,
    ]
    documents = json.dumps([record.model_dump() for record in records]).encode()
    encoder_weights = trainer.task.word_encoder.weights if trainer.task.word_encoder else {}
    split_archive = serialize_entry(serialize_split(trainer.train))
    return [documents, split_archive, *map(serialize_tensors, (tensors, encoder_weights))]


def _deserialize_job(job: list[bytes], group: DistributedProcessGroup) -> Trainer:
    documents, split_archive, tensors, encoder_weights = job
    manifest_document, grammar_document, vocabulary_document, state_document = json.loads(documents)
    manifest = RunManifest.model_validate(manifest_document)
    settings = validate_settings(manifest.settings)
    grammar = serialization.deserialize_grammar(GrammarRecord.model_validate(grammar_document))
    vocabulary = serialization.deserialize_vocabulary(
        VocabularyRecord.model_validate(vocabulary_document)
    )
    spec = serialization.deserialize_dataset_spec(manifest, grammar)
    word_encoder = None
    if vocabulary.encoder_spec and settings.linking:
        word_encoder = WordEncoder(vocabulary.encoder_spec, safetensors.torch.load(encoder_weights))
    task = TASKS[spec.kind](spec, grammar, vocabulary, settings.features, word_encoder)
    train = deserialize_split(deserialize_entry(split_archive))
    trainer = Trainer(task, task.build_network(settings), train, task.encode_examples(train), group)
    trainer.restore_snapshot(
        safetensors.torch.load(tensors), TrainerStateRecord.model_validate(state_document)
    )
    return trainer


def run_worker(group: DistributedProcessGroup) -> None:
    with suppress(Interrupted):
        for job in group.receive_jobs():
            _deserialize_job(job, group).run_training()


def main(device: str, rank: str, size: str, store_directory: str) -> None:
    """The entry point of a process that `--processes` starts. Rank 0 reports errors."""
    Path(store_directory, rank).touch()
    group = DistributedProcessGroup(device, int(rank), int(size), int(rank), Path(store_directory))
    with suppress(GrapeError), close_process_group(group):
        run_worker(group)


if __name__ == "__main__":
    main(*sys.argv[1:])
