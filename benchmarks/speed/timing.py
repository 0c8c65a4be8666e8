"""Timing functions and subprocesses, and printing the measurements."""

import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import torch

from grape_cli.nn.devices import should_use_bfloat16

# Linux counts the parent's memory in a child's peak RSS, so a small process starts the command.
_LAUNCHER_SOURCE = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
exit_code = subprocess.call(sys.argv[1:])
seconds, usage = time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN)
print(seconds, usage.ru_maxrss, usage.ru_utime + usage.ru_stime)
sys.exit(exit_code)
"""


class ProcessMeasurement(NamedTuple):
    seconds: float
    peak_megabytes: float
    # CPU time divided by wall time.
    cpu_utilization: float
    stdout: str


def print_measurement(name: str, value: float, unit: str, details: str = "") -> None:
    formatted_value = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    print(f"  {name:<52}{formatted_value:>8} {unit:<12}{details}".rstrip(), flush=True)


def print_environment(thread_count: int, device: str) -> None:
    print(f"{platform.platform()}, Python {platform.python_version()}, torch {torch.__version__}")
    print(f"{thread_count} threads, {device}")
    print_measurement("Matrix multiplication", measure_peak_flop_rate(device) / 1e9, "GFLOP/s")


def time_call(function: Callable[[], object], repeat_count: int = 1) -> float:
    """Return the median wall time in seconds."""
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        function()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations)


def measure_python(
    *arguments: object, repeat_count: int = 1, stdin: str = "", cache_directory: str = ""
) -> ProcessMeasurement:
    """Return the process with the median wall time. By default, each has an empty cache."""
    measurements = []
    for _ in range(repeat_count):
        with tempfile.TemporaryDirectory() as empty_directory:
            process = subprocess.run(
                [sys.executable, "-c", _LAUNCHER_SOURCE, sys.executable, *map(str, arguments)],
                input=stdin,
                capture_output=True,
                text=True,
                env=os.environ | {"GRAPE_CACHE": cache_directory or empty_directory},
            )
        if process.returncode:
            sys.exit(f"{arguments} failed with exit code {process.returncode}:\n{process.stderr}")
        stdout, _, usage_line = process.stdout.rstrip().rpartition("\n")
        seconds, max_rss, cpu_seconds = map(float, usage_line.split())
        megabytes = max_rss / (2**20 if sys.platform == "darwin" else 2**10)
        measurements.append(ProcessMeasurement(seconds, megabytes, cpu_seconds / seconds, stdout))
    return sorted(measurements)[repeat_count // 2]


measure_grape = partial(measure_python, "-m", "grape_cli")


@cache
def measure_peak_flop_rate(device: str) -> float:
    """Return the highest FLOP/s of several large matrix products, in training's precision."""
    dtype = torch.bfloat16 if should_use_bfloat16(torch.device(device), "auto") else torch.float32
    rates = []
    for size in (512, 1024, 2048) if device == "cpu" else (4096, 8192):
        matrix = torch.randn(size, size, dtype=dtype, device=device)
        rates += [2 * size**3 / time_call(partial(torch.matmul, matrix, matrix)) for _ in range(5)]
    return max(rates)
