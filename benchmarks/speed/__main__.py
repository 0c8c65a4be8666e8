"""Time grape and baselines: python -m benchmarks.speed [JOB]... [--threads N] [--device cuda]"""

import argparse
import os
import tempfile
from contextlib import chdir
from pathlib import Path
from pkgutil import resolve_name

# Each function takes the device. Its module imports torch, so it is resolved by name, after
# OMP_NUM_THREADS is set.
JOBS = {
    "features": "commands:measure_features",
    "startup": "commands:measure_startup",
    "grammars": "commands:measure_grammar_loading",
    "preparing": "release:compare_preprocessing",
    "predicting": "release:compare_prediction",
    "cores": "training:measure_thread_scaling",
    "arithmetic": "training:measure_flop_rate",
    "overhead": "training:measure_grape_overhead",
    "scaling": "training:measure_layer_scaling",
    "paper": "training:measure_paper_preset",
    "race": "time_to_score:measure_time_to_score",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"Any of: {', '.join(JOBS)}.")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    if unknown_names := [name for name in options.jobs if name not in JOBS]:
        parser.error(f"unknown job {unknown_names[0]!r}; expected one of {', '.join(JOBS)}")
    # Subprocesses inherit these variables.
    os.environ["OMP_NUM_THREADS"] = str(options.threads)
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[2])
    for variable in "GRAPE_DATA", "GRAPE_GRAMMARS", "GRAPE_BASELINE":
        if variable in os.environ:
            os.environ[variable] = os.path.abspath(os.environ[variable])

    resolve_name(f"{__package__}.timing:print_environment")(options.threads, options.device)
    jobs = [(name, resolve_name(f"{__package__}.{JOBS[name]}")) for name in options.jobs or JOBS]
    # Training writes its runs and the default run's log to the working directory.
    with tempfile.TemporaryDirectory() as working_directory, chdir(working_directory):
        for name, run_job in jobs:
            print(f"\n{name}: {run_job.__doc__}", flush=True)
            run_job(options.device)


if __name__ == "__main__":
    main()
