"""The training loop. Every process of a group runs it, and it touches no files."""

import math
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from grape_cli.core.errors import GrapeError, Interrupted
from grape_cli.data.examples import Split
from grape_cli.features.batching import build_epoch_batches
from grape_cli.nn.devices import seed_device, should_use_bfloat16
from grape_cli.nn.ensemble import Ensemble
from grape_cli.storage.checkpoints import get_weights, set_weights
from grape_cli.storage.schema import TrainerStateRecord, ValidationRecord
from grape_cli.tasks.base import Corpus, Task
from grape_cli.training.augmentation import build_augmenter
from grape_cli.training.distributed import ProcessGroup
from grape_cli.training.embedding_cache import EmbeddingCache
from grape_cli.training.optimizer import Optimizer
from grape_cli.training.schedule import compute_learning_rate, compute_progress

# Reading the loss synchronizes the host with the device, so it is done at this interval of steps.
_REPORT_INTERVAL = 10
_SAVE_INTERVAL_SECONDS = 60


class DivergenceError(GrapeError):
    """The loss or a parameter is not finite."""


@dataclass
class TrainerState:
    """With the tensors of a snapshot, all that determines the rest of a run."""

    step_count: int = 0
    epoch_index: int = 0
    # The number of finished batches in that epoch.
    batch_count: int = 0
    examples_seen: int = 0
    progress: float = 0.0
    # The time in training steps, and the time including validation and saving.
    train_seconds: float = 0.0
    elapsed_seconds: float = 0.0
    # An exponential moving average.
    loss: float | None = None
    history: list[ValidationRecord] = field(default_factory=list)


class Trainer:
    def __init__(
        self, task: Task, network: Ensemble, train: Split, corpus: Corpus, group: ProcessGroup
    ) -> None:
        self.task, self.train, self.corpus, self.group = task, train, corpus, group
        self.network, self.device = network.to(group.device), group.device
        self.settings = settings = network.settings
        self.augment_item = build_augmenter(task, train, corpus, settings)
        self.seen_action_mask = torch.from_numpy(corpus.seen_action_mask).to(self.device)
        self.uses_bfloat16 = should_use_bfloat16(self.device, settings.precision)
        if not self.uses_bfloat16:
            # oneDNN caches an LSTM for each batch shape, up to 1,024. In float32, that costs
            # memory and saves no time.
            os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "16")
        self.optimizer = Optimizer(network, settings)
        layers = [member.embedding for member in network.members]
        self.embedding_cache = EmbeddingCache(layers, settings.grape_interval, group)
        self.state = TrainerState()

    @property
    def epochs(self) -> float:
        return self.state.examples_seen / len(self.corpus.items)

    def get_snapshot(self) -> tuple[dict[str, Tensor], TrainerStateRecord]:
        state = self.state
        tensors = get_weights(self.network, "model.") | self.optimizer.get_state()
        return tensors | self.embedding_cache.get_state(), TrainerStateRecord(
            step=state.step_count,
            epoch=state.epoch_index,
            batch=state.batch_count,
            examples_seen=state.examples_seen,
            progress=state.progress,
            train_seconds=state.train_seconds,
            seconds=state.elapsed_seconds,
            loss=state.loss,
            history=state.history,
        )

    def restore_snapshot(self, tensors: Mapping[str, Tensor], record: TrainerStateRecord) -> None:
        set_weights(self.network, tensors, "model.")
        self.optimizer.set_state(tensors)
        for name, tensor in self.embedding_cache.get_state().items():
            tensor.copy_(tensors[name])
        self.state = TrainerState(
            step_count=record.step,
            epoch_index=record.epoch,
            batch_count=record.batch,
            examples_seen=record.examples_seen,
            progress=record.progress,
            train_seconds=record.train_seconds,
            elapsed_seconds=record.seconds,
            loss=record.loss,
            history=list(record.history),
        )

    def run_training(
        self,
        save_checkpoint: Callable[[bool], None] = lambda should_validate: None,
        report_progress: Callable[[TrainerState], None] = lambda state: None,
    ) -> None:
        """Train until the budget is used. A signal raises `Interrupted` after a checkpoint."""
        state, validation_count = self.state, self.settings.validations
        start_time = time.monotonic() - state.elapsed_seconds
        last_save_seconds = state.elapsed_seconds
        batches = self._iterate_batches()
        with _defer_signals() as signal_numbers:
            while state.progress < 1:
                interval_start, losses = time.monotonic(), []
                next_validation = (
                    math.floor(state.progress * validation_count) + 1
                ) / validation_count
                while True:
                    losses.append(self.run_step(next(batches)))
                    state.elapsed_seconds, signal_number = self.group.synchronize_state(
                        time.monotonic() - start_time, max(signal_numbers, default=0)
                    )
                    state.progress = compute_progress(
                        self.settings, state.step_count, self.epochs, state.elapsed_seconds
                    )
                    should_validate = state.progress >= next_validation
                    if signal_number or should_validate or state.step_count % _REPORT_INTERVAL == 0:
                        break
                for loss in torch.stack(losses).tolist():
                    self._require_finite(math.isfinite(loss))
                    state.loss = loss if state.loss is None else 0.95 * state.loss + 0.05 * loss
                state.train_seconds += time.monotonic() - interval_start
                is_save_due = state.elapsed_seconds > last_save_seconds + _SAVE_INTERVAL_SECONDS
                if signal_number or should_validate or is_save_due:
                    self._require_finite(all(p.isfinite().all() for p in self.network.parameters()))
                    save_checkpoint(should_validate)
                    last_save_seconds = state.elapsed_seconds
                report_progress(state)
                if signal_number and state.progress < 1:
                    raise Interrupted(f"stopped at step {state.step_count}.", signal_number)

    def run_step(self, item_indices: list[int]) -> Tensor:
        """Update the weights on one batch, and return its mean loss.

        The batch is divided among the ranks, and each rank's part into micro-batches. Each loss is
        weighted by its number of decoder steps, so the update is that of the whole batch.
        """
        state, group, settings, network = self.state, self.group, self.settings, self.network
        # Seeding each step leaves no random state to save.
        seed_device(self.device, hash((settings.seed, state.step_count)) ^ group.rank)
        rng = np.random.default_rng([settings.seed, state.step_count, 1 + group.rank])
        if not network.training:
            network.train()
        rank_indices = item_indices[group.rank :: group.size]
        # A rank without items still needs a backward pass, which gets the weight 0.
        items = [
            self.augment_item(x, rng, state.progress) for x in rank_indices or item_indices[:1]
        ]
        batch_count = min(settings.gradient_accumulation_steps, len(items))
        batches = [
            network.primary.collate_examples(items[x::batch_count]) for x in range(batch_count)
        ]
        step_counts = torch.stack([x.loss_mask.sum() for x in batches]) * float(bool(rank_indices))
        weights = step_counts / group.average_tensor(step_counts.sum()).clamp(min=1e-6)
        with_reconstruction = state.step_count % (settings.reconstruction_interval or 1) == 0
        losses = []
        for batch, weight in zip(batches, weights, strict=True):
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self.uses_bfloat16):
                member_losses = [
                    member.compute_loss(
                        batch,
                        self.seen_action_mask,
                        with_reconstruction,
                        self.embedding_cache.get_vectors(member_index, state.step_count),
                    )
                    for member_index, member in enumerate(network.members)
                ]
            loss = torch.stack(member_losses).mean() * weight
            loss.backward()
            losses.append(loss.detach())
        self.embedding_cache.finish_step(state.step_count)
        group.average_gradients(self.optimizer.parameters)
        learning_rate = compute_learning_rate(settings, state.step_count, state.progress)
        self.optimizer.apply_gradients(state.step_count, learning_rate)
        state.step_count += 1
        state.examples_seen += len(item_indices)
        return group.average_tensor(torch.stack(losses).sum())

    def build_batches(self, epoch_index: int) -> list[list[int]]:
        settings = self.settings
        assert settings.batch_size and settings.bucket_by
        return build_epoch_batches(
            self.corpus.lengths,
            settings.batch_size,
            settings.batch_tokens,
            settings.length_noise or 0,
            settings.bucket_by,
            np.random.default_rng([settings.seed, epoch_index]),
        )

    def _iterate_batches(self) -> Iterator[list[int]]:
        state = self.state
        while True:
            batches = self.build_batches(state.epoch_index)
            while state.batch_count < len(batches):
                state.batch_count += 1
                yield batches[state.batch_count - 1]
            state.epoch_index, state.batch_count = state.epoch_index + 1, 0

    def _require_finite(self, is_finite: bool) -> None:
        if not is_finite:
            raise DivergenceError(f"the loss is no longer finite at step {self.state.step_count}.")


@contextmanager
def _defer_signals() -> Iterator[list[int]]:
    """Collect SIGINT and SIGTERM for the loop to handle between steps. A second one is raised."""
    signal_numbers: list[int] = []

    def record_signal(number: int, _: object) -> None:
        signal_numbers.append(number)
        if len(signal_numbers) > 1:
            raise KeyboardInterrupt

    is_main_thread = threading.current_thread() is threading.main_thread()
    previous_handlers = {
        number: signal.signal(number, record_signal)
        for number in (signal.SIGINT, signal.SIGTERM)
        if is_main_thread
    }
    try:
        yield signal_numbers
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
