"""On a GPU host: run the tests, which then use the GPU, and time training on a benchmark.

python scripts/check_cuda.py [DATASET]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[1]


def run_module(timeout_seconds: int, *arguments: str) -> bool:
    """Return whether `python -m ARGUMENTS` succeeds within `timeout_seconds`."""
    start_time, command = time.monotonic(), [sys.executable, "-m", *arguments]
    try:
        outcome = f"exit status {subprocess.call(command, cwd=ROOT, timeout=timeout_seconds)}"
    except subprocess.TimeoutExpired:
        outcome = "timeout"
    print(f"{' '.join(arguments)}: {outcome} after {time.monotonic() - start_time:.0f} s")
    return outcome == "exit status 0"


def main(dataset: str = "django") -> None:
    if not torch.cuda.is_available():
        sys.exit("torch finds no CUDA device.")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}", flush=True)
    worker_count = min(os.cpu_count() or 1, 8)
    with tempfile.TemporaryDirectory() as directory:
        options = "--run", f"{directory}/run", "--device", "cuda"
        results = [
            run_module(280, "pytest", "-q", "--tb=short", f"-n{worker_count}"),
            run_module(260, "grape_cli", "train", "--dataset", dataset, *options),
            run_module(50, "grape_cli", "evaluate", "--split", "dev", *options),
        ]
    sys.exit(not all(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
