"""The cost of a training step."""

import json
import time
from functools import partial
from itertools import chain, count, islice
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

import grape_cli as grape
from benchmarks.speed import inputs
from benchmarks.speed.commands import train_automation_model
from benchmarks.speed.timing import (
    measure_grape,
    measure_peak_flop_rate,
    measure_python,
    print_measurement,
    time_call,
)
from grape_cli.core.files import get_cache_directory
from grape_cli.data.benchmarks import load_benchmark
from grape_cli.features.featurizer import EncodedExample
from grape_cli.tasks.base import TextResources
from grape_cli.training import pipeline
from grape_cli.training.distributed import ProcessGroup
from grape_cli.training.schedule import fit_settings_to_data
from grape_cli.training.trainer import Trainer

_WARMUP_STEP_COUNT, _TIMED_STEP_COUNT, _PROFILED_STEP_COUNT = 12, 96, 12
# FLOPs are counted on about this many items. A batch of copies of one item has no padding.
_FLOP_SAMPLE_SIZE, _FLOP_BATCH_SIZE = 40, 16


def _build_django_trainer(device: str, **overrides: Any) -> tuple[Trainer, list[list[int]]]:
    """Return a trainer after its warmup steps, and the item indices of each batch to time."""
    dataset, group = load_benchmark("django"), ProcessGroup(device)
    train = dataset.splits["train"]()
    settings = pipeline.resolve_run_settings(dataset, train, overrides, group.device)
    task, corpus = pipeline.fit_vocabulary(dataset.spec, train, settings, None, TextResources())
    settings = fit_settings_to_data(settings, corpus.sizes)
    trainer = Trainer(
        task, pipeline.initialize_network(task, corpus, settings, None), train, corpus, group
    )
    batches = chain.from_iterable(map(trainer.build_batches, count()))
    for batch in islice(batches, _WARMUP_STEP_COUNT):
        trainer.run_step(batch)
    return trainer, list(islice(batches, _TIMED_STEP_COUNT))


def _estimate_flops(trainer: Trainer, item_indices: list[int]) -> float:
    """Estimate the FLOPs of the timed steps' forward and backward matrix products, unpadded."""
    network, settings, corpus = trainer.network.primary, trainer.settings, trainer.corpus

    def count_flops(items: list[EncodedExample], with_reconstruction: bool = False) -> int:
        # FlopCounterMode does not support oneDNN's fused LSTM.
        with FlopCounterMode(display=False) as counter, torch.backends.mkldnn.flags(enabled=False):
            if items:
                batch = network.collate_examples(items)
                network.compute_loss(batch, None, with_reconstruction).backward()
            else:
                network.compute_tables().inputs.sum().backward()
        return counter.get_total_flops()

    table_flops, reconstruction_interval = count_flops([]), settings.reconstruction_interval or 1
    sample_indices = item_indices[:: len(item_indices) // _FLOP_SAMPLE_SIZE]
    sample_flops = 0.0
    for position, index in enumerate(sample_indices):
        copies = [corpus.items[index]] * _FLOP_BATCH_SIZE
        batch_flops = count_flops(copies, position % reconstruction_interval == 0)
        sample_flops += (batch_flops - table_flops) / _FLOP_BATCH_SIZE
    size_ratio = corpus.sizes[item_indices].sum() / corpus.sizes[sample_indices].sum()
    return sample_flops * size_ratio + table_flops * _TIMED_STEP_COUNT / settings.grape_interval


def measure_flop_rate(device: str) -> None:
    """Training on Django with the default preset."""
    trainer, batches = _build_django_trainer(device)
    start_cpu_time = time.process_time()
    seconds = time_call(lambda: [trainer.run_step(batch) for batch in batches])
    details = f"{(time.process_time() - start_cpu_time) / seconds:.2f} cores busy"
    item_indices = list(chain.from_iterable(batches))
    print_measurement("Examples per second", len(item_indices) / seconds, "", details)
    flop_rate = _estimate_flops(trainer, item_indices) / seconds
    details = f"{flop_rate / measure_peak_flop_rate(device):.0%} of the peak"
    print_measurement("Useful arithmetic", flop_rate / 1e9, "GFLOP/s", details)
    with torch.profiler.profile() as profile:
        for batch in batches[:_PROFILED_STEP_COUNT]:
            trainer.run_step(batch)
    events = sorted(profile.key_averages(), key=lambda event: -event.self_cpu_time_total)
    total_time = sum(event.self_cpu_time_total for event in events)
    for event in events[:8]:
        percentage = 100 * event.self_cpu_time_total / total_time
        print_measurement(f"Time in {event.key[:44]}", percentage, "%")


def measure_thread_scaling(device: str) -> None:
    """Two threads against one: Django's steps, search, and a matrix product for reference."""
    (trainer, batches), model = _build_django_trainer(device), train_automation_model(device)
    texts = [text for text, _ in inputs.generate_pairs(500, seed=1)]
    matrix, thread_count = torch.randn(1024, 1024, device=device), torch.get_num_threads()
    workloads = {
        "Training": [partial(trainer.run_step, batch) for batch in batches[:32]],
        "Search": [partial(model.search, texts)] * 4,
        "Matrix multiplication": [partial(torch.matmul, matrix, matrix)] * 32,
    }
    for name, calls in workloads.items():
        total_seconds = {1: 0.0, 2: 0.0}
        for call_index, call in enumerate(calls):
            for threads in (1, 2) if call_index % 2 else (2, 1):
                torch.set_num_threads(threads)
                total_seconds[threads] += time_call(call)
        print_measurement(name, total_seconds[1] / total_seconds[2], "x")
    torch.set_num_threads(thread_count)


def measure_grape_overhead(device: str) -> None:
    """Grape against lookup on Django, on the same batches in alternating order."""
    grape_trainer, batches = _build_django_trainer(device, embedding="grape")
    lookup_trainer, _ = _build_django_trainer(device, embedding="lookup")
    total_seconds = {grape_trainer: 0.0, lookup_trainer: 0.0}
    for step_index, batch in enumerate(batches):
        for trainer in list(total_seconds)[:: 1 if step_index % 2 else -1]:
            total_seconds[trainer] += time_call(partial(trainer.run_step, batch))
    time_ratio = total_seconds[grape_trainer] / total_seconds[lookup_trainer]
    print_measurement("Time that Grape adds", 100 * (time_ratio - 1), "%")


def time_grape_layer(grammar_path: str, device: str) -> float:
    layer = grape.Grape(grape.RelationGraph(grape.load_language(grammar_path).grammar)).to(device)
    return time_call(lambda: layer().sum().backward(), repeat_count=3)


def measure_layer_scaling(device: str) -> None:
    """Grape's forward and backward pass, and the process's peak memory minus that for 10 rules."""
    source = f"import sys, {__name__} as module; print(module.time_grape_layer(*sys.argv[1:]))"
    baseline = measure_python("-c", source, inputs.write_grammar(10), device)
    for rule_count in 1000, 10_000, 100_000:
        process = measure_python("-c", source, inputs.write_grammar(rule_count), device)
        details = f"{process.peak_megabytes - baseline.peak_megabytes:,.0f} MB"
        print_measurement(f"{rule_count:,} rules", 1000 * float(process.stdout), "ms", details)


def measure_paper_preset(device: str) -> None:
    """The paper preset on Jobs, with the block counts and batch size of the authors' release."""
    settings = {"reader_blocks": 5, "ast_blocks": 9, "decoder_blocks": 2, "batch_size": 50}
    options = [f"--set={key}={value}" for key, value in (settings | {"validations": 1}).items()]
    options += ["--dataset=jobs", "--preset=paper", "--epochs=2", f"--device={device}", "--json"]
    process = measure_grape("train", *options, cache_directory=str(get_cache_directory()))
    summary = json.loads(process.stdout)
    throughput = summary["examples_seen"] / summary["train_seconds"]
    print_measurement("Examples per second", throughput, "", f"{process.peak_megabytes:,.0f} MB")
