"""The stages from a dataset and settings to a finished run. Each returns new values."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from grape_cli.configs.settings import Architecture, Settings, list_setting_keys, resolve_settings
from grape_cli.core.errors import GrapeError
from grape_cli.core.files import redact_absolute_path
from grape_cli.data.examples import Dataset, DatasetSpec, Split
from grape_cli.data.parsing import format_parse_failures
from grape_cli.data.readers.methods import format_skipped_files
from grape_cli.data.splits import derive_training_splits, hash_dataset, hash_pair
from grape_cli.grammar.matching import match_grammars
from grape_cli.inference.model import Model, load_task
from grape_cli.metrics import Metric
from grape_cli.nn.ensemble import Ensemble
from grape_cli.nn.pretrained import PretrainedReader, load_pretrained_weights
from grape_cli.nn.transfer import transfer_weights
from grape_cli.storage import discovery
from grape_cli.storage.checkpoints import save_tensors
from grape_cli.storage.replay import (
    list_replay_sources,
    mix_replayed_pairs,
    read_replay_source,
    rebase_source,
)
from grape_cli.storage.runs import ENCODER_FILE, MANIFEST_FILE, Run
from grape_cli.storage.schema import (
    RUN_FORMAT_VERSION,
    EncoderIdentityRecord,
    ReplayRecord,
    RunManifest,
)
from grape_cli.storage.splits import MissingSplitError, build_data_reference, load_split
from grape_cli.tasks import TASKS
from grape_cli.tasks.base import Corpus, Task, TextResources
from grape_cli.training import coordinator
from grape_cli.training.config_selection import select_config_names
from grape_cli.training.distributed import ProcessGroup
from grape_cli.training.preflight import check_metric, check_splits, require_same_metric
from grape_cli.training.resources import load_text_resources
from grape_cli.training.schedule import fit_settings_to_data
from grape_cli.training.trainer import Trainer, TrainerState

Splits = Mapping[str, Split]

_logger = logging.getLogger("grape")


@dataclass(frozen=True)
class TrainingRequest:
    # None to resume with the data that the run refers to.
    dataset: Dataset | None
    # The settings that the user chose, by key.
    overrides: Mapping[str, Any] = field(default_factory=dict)
    run_directory: Path | None = None
    resume: bool = False
    init_from: Path | None = None
    group: ProcessGroup = field(default_factory=ProcessGroup)
    report_progress: Callable[[TrainerState], None] = lambda state: None
    # Whether the run becomes the one that commands use without `--run`.
    is_logged: bool = True
    # It chooses the checkpoint, in place of the dataset's headline metric.
    metric: Metric | None = None


class TrainingResult(NamedTuple):
    run: Run
    # The step that training continued from, or 0.
    resumed_from: int


class SourceData(NamedTuple):
    """A dataset with its splits as they were read, before dev is held out."""

    dataset: Dataset
    splits: Splits
    fingerprint: str
    # By split.
    checksums: dict[str, str]


def train_run(request: TrainingRequest) -> TrainingResult:
    directory = request.run_directory
    if directory and not (request.resume and Run(directory).has_manifest):
        discovery.check_new_run_directory(directory)
    source = read_source_data(request.dataset) if request.dataset else None
    run = find_resumable_run(directory, source, request.overrides) if request.resume else None
    if run:
        result = _resume_run(run, source, request)
    elif source:
        result = _start_run(source, request)
    else:
        raise GrapeError("nothing to resume: no run here has begun training. Give the data again.")
    if request.is_logged:
        discovery.log_run(result.run)
    return result


def _start_run(source: SourceData, request: TrainingRequest) -> TrainingResult:
    spec = source.dataset.spec
    base = Model(request.init_from, "cpu") if request.init_from else None
    replay = read_replay(spec, base)
    is_update = base is not None and not replay and _is_small_update(source, base)
    overrides = dict(request.overrides)
    if request.metric and "dev" not in source.splits:
        overrides.setdefault("holdout", Settings.model_fields["holdout"].default)
    settings = resolve_run_settings(
        source.dataset, source.splits["train"], overrides, request.group.device, base, is_update
    )
    splits = load_splits(source.splits, settings)
    check_splits(spec, source.splits)
    if request.metric:
        check_metric(spec, request.metric, splits["dev"])
    if replay:
        old_splits = [examples for _, examples in replay]
        splits = {
            **splits,
            "train": mix_replayed_pairs(spec.language, splits["train"], splits["dev"], old_splits),
        }
    settings, resources = load_text_resources(
        source.dataset, settings, "encoder" in request.overrides, base
    )
    task, corpus = fit_vocabulary(spec, splits["train"], settings, base, resources)
    dev = coordinator.select_validation_examples(splits["dev"])
    task.encode_inputs(dev)  # A text past the limit fails now, not at the first validation.
    network = initialize_network(task, corpus, fit_settings_to_data(settings, corpus.sizes), base)
    trainer = Trainer(task, network, splits["train"], corpus, request.group)

    if request.run_directory:
        request.run_directory.mkdir(parents=True, exist_ok=True)
    run = (
        Run(request.run_directory)
        if request.run_directory
        else discovery.create_numbered_run(spec.name)
    )
    with run.acquire_lock():
        discovery.check_new_run_directory(run.path)
        replay_sources = [rebase_source(x, base.run.path, run.path) for x, _ in replay if base]
        write_run(run, trainer, source, splits, replay_sources, request.metric)
        if request.is_logged:
            discovery.log_run(run)
        coordinator.run_coordinator(run, trainer, dev, request.report_progress, request.metric)
    return TrainingResult(run, 0)


def _resume_run(run: Run, source: SourceData | None, request: TrainingRequest) -> TrainingResult:
    if key := _find_changed_setting(run, request.overrides):
        stored_value = run.manifest.settings[key]
        raise GrapeError(
            f"{run.path} began with {key} = {stored_value}; --resume cannot change that"
        )
    if run.get_state() == "finished":
        _logger.info(f"{run.path} is already finished.")
        return TrainingResult(run, run.read_history()[-1].step)
    require_same_metric(run, request.metric)
    with run.acquire_lock():
        try:
            train, dev = (
                load_split(run, x, source.splits if source else None) for x in ("train", "dev")
            )
            if old_splits := [read_replay_source(run, x) for x in run.manifest.replay]:
                train = mix_replayed_pairs(run.dataset_spec.language, train, dev, old_splits)
        except MissingSplitError as error:
            raise GrapeError(f"{error} Give the data options again, with --resume.") from None
        task = load_task(run)
        network = task.build_network(run.settings)
        trainer = Trainer(task, network, train, task.encode_examples(train), request.group)
        coordinator.load_snapshot(run, trainer)
        first_step, dev = trainer.state.step_count, coordinator.select_validation_examples(dev)
        coordinator.run_coordinator(run, trainer, dev, request.report_progress, request.metric)
    return TrainingResult(run, first_step)


def read_source_data(dataset: Dataset) -> SourceData:
    splits = {name: read_split() for name, read_split in dataset.splits.items()}
    for name, examples in splits.items():
        if message := format_skipped_files(examples):
            _logger.warning(f"{name}: {message}")
    lexicon = {"lexicon": dataset.lexicon} if dataset.lexicon else {}
    fingerprint, checksums = hash_dataset(dataset.language.grammar, splits | lexicon)
    return SourceData(dataset, splits, fingerprint, {name: checksums[name] for name in splits})


def find_resumable_run(
    directory: Path | None, source: SourceData | None, overrides: Mapping[str, Any]
) -> Run | None:
    """Return the run in `directory`, or else the newest on the same data, preferably stopped."""

    def has_same_data(run: Run) -> bool:
        return source is None or source.fingerprint == run.manifest.fingerprint

    if directory:
        run = Run(directory)
        if run.has_manifest and not has_same_data(run):
            raise GrapeError(f"{run.path} began with other data or another grammar")
        return run if run.has_manifest else None
    runs = list(filter(has_same_data, reversed(discovery.list_runs())))
    matching_runs = [run for run in runs if not _find_changed_setting(run, overrides)]
    stopped_runs = [run for run in matching_runs or runs if run.get_state() == "stopped"]
    return next(iter(stopped_runs or matching_runs), None)


def _find_changed_setting(run: Run, overrides: Mapping[str, Any]) -> str | None:
    def normalize_value(key: str, value: Any) -> Any:
        return redact_absolute_path(value) if key == "encoder" and value else value

    stored = run.settings.model_dump()
    return next(
        (
            key
            for key, value in overrides.items()
            if normalize_value(key, value) != normalize_value(key, stored[key])
        ),
        None,
    )


def read_replay(spec: DatasetSpec, base: Model | None) -> list[tuple[ReplayRecord, Split]]:
    """Return the data of the base run that can still be read. A benchmark takes no other data."""
    if base is None or spec.benchmark or not spec.kind == base.task.spec.kind == "pairs":
        return []
    replay = []
    for source in list_replay_sources(base.run):
        try:
            replay.append((source, read_replay_source(base.run, source)))
        except MissingSplitError as error:
            _logger.warning(f"{error} The new run cannot rehearse those pairs.")
    return replay


def _is_small_update(source: SourceData, base: Model) -> bool:
    """Whether the base run learned mostly the same grammar, from more than twice as many pairs."""
    grammar = source.dataset.language.grammar
    return (
        base.task.input_kind == "text"
        and 2 * len(source.splits["train"]) < base.run.manifest.splits["train"]
        and 2 * len(match_grammars(base.task.grammar, grammar).rule_ids) > len(grammar.rules)
    )


def resolve_run_settings(
    dataset: Dataset,
    train: Split,
    overrides: Mapping[str, Any],
    device: torch.device,
    base: Model | None = None,
    is_update: bool = False,
) -> Settings:
    """Return a new run's settings, before any are fitted to the size of the data."""
    spec, inherited = dataset.spec, {}
    if base:
        base_kind = base.task.spec.kind
        if (base_kind == "naming") != (spec.kind == "naming"):
            raise GrapeError(
                f"--init-from {base.run.path}: that run was trained for another task "
                f"({base_kind}, not {spec.kind})"
            )
        keys = [key for key in list_setting_keys(Architecture) if key != "linking"]
        if spec.kind == base_kind == "pairs":
            keys += ["linking", "encoder", "encoder_rate"]
        inherited = {key: base.run.manifest.settings[key] for key in keys}
    config_names = select_config_names(dataset, train, overrides, is_update)
    settings = resolve_settings(config_names, overrides, device.type, inherited)
    if base and settings.width != inherited["width"]:
        raise GrapeError(f"{base.run.path} has width {inherited['width']}, which cannot change")
    for key in ("reverse", "grafts", "encoder", "linking") if spec.kind != "pairs" else ():
        if settings.model_dump()[key]:
            raise GrapeError(f"the setting {key!r} needs pairs of text and program")
    return settings


def load_splits(source_splits: Splits, settings: Settings) -> Splits:
    if not source_splits["train"]:
        raise GrapeError("the training data has no examples")
    has_dev = "dev" in source_splits
    splits = {**source_splits, **derive_training_splits(source_splits["train"], has_dev, settings)}
    if splits["dev"] and not has_dev:
        _logger.info(f"No dev data: holding out {len(splits['dev']):,} training examples.")
    return splits


def fit_vocabulary(
    spec: DatasetSpec,
    train: Split,
    settings: Settings,
    base: Model | None,
    resources: TextResources,
) -> tuple[Task, Corpus]:
    base_task = base.task if base else None
    task, corpus = TASKS[spec.kind].fit_vocabulary(
        spec, train, settings.features, base_task, resources
    )
    if unparsed := [train[x] for x in np.setdiff1d(range(len(train)), corpus.example_indices)]:
        _logger.warning(
            f"{len(unparsed):,} of {len(train):,} training programs do not parse and are left out "
            f"(grape check lists them all):{format_parse_failures(spec.language, unparsed)}"
        )
    return task, corpus


def initialize_network(
    task: Task, corpus: Corpus, settings: Settings, base: Model | None
) -> Ensemble:
    """Build a network from the seed, then load the base run's and the encoder's weights."""
    torch.manual_seed(settings.seed)
    encoder_source = settings.encoder
    stored_encoder_name = encoder_source and redact_absolute_path(encoder_source)
    network = task.build_network(settings.model_copy(update={"encoder": stored_encoder_name}))
    if base:
        for base_member, member in zip(cycle(base.network.members), network.members):
            transfer_weights(base_member, member)
    reader, base_reader = network.primary.reader, base and base.network.primary.reader
    is_transferred = (
        isinstance(base_reader, PretrainedReader)
        and base_reader.spec == task.featurizer.vocabulary.encoder_spec
    )
    if encoder_source and isinstance(reader, PretrainedReader) and not is_transferred:
        reader.encoder.load_state_dict(load_pretrained_weights(reader.spec, encoder_source))
    for member in network.members:
        if member.linking:
            member.linking.is_seen |= torch.tensor(corpus.node_counts) > 0
    return network


def write_run(
    run: Run,
    trainer: Trainer,
    source: SourceData,
    splits: Splits,
    replay: list[ReplayRecord],
    metric: Metric | None = None,
) -> None:
    """The manifest comes last, so a directory that has one can be resumed."""
    task, spec, vocabulary = trainer.task, trainer.task.spec, trainer.task.featurizer.vocabulary
    train_hashes = {hash_pair(example) for example in splits["train"]}
    checksums = run.write_fixed_files(task.grammar, vocabulary, train_hashes, trainer.settings)
    if task.word_encoder:
        save_tensors(run.path / ENCODER_FILE, task.word_encoder.weights)
    coordinator.save_snapshot(run, trainer)
    encoder = vocabulary.encoder_spec
    manifest = RunManifest(
        format_version=RUN_FORMAT_VERSION,
        name=spec.name,
        kind=spec.kind,
        benchmark=spec.benchmark,
        language=spec.language.kind,
        metrics=list(spec.metrics),
        splits={name: len(examples) for name, examples in splits.items()},
        fingerprint=source.fingerprint,
        encoder=EncoderIdentityRecord(name=encoder.name, revision=encoder.revision)
        if encoder
        else None,
        checksums=checksums,
        created=time.time(),
        settings=trainer.settings.model_dump(),
        data=build_data_reference(run.path, source.dataset, source.checksums),
        replay=replay,
        checkpoint_metric=metric.key if metric else None,
    )
    run.write_records(MANIFEST_FILE, [manifest])
