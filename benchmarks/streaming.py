"""Time `grape predict` on a pipe, sending each line only after the previous one is answered.

python -m benchmarks.streaming RUN [--lines 100]
"""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

from grape_cli.storage.runs import Run
from grape_cli.storage.splits import load_split


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="A run with a dev split, whose texts are sent.")
    parser.add_argument("--lines", type=int, default=100)
    arguments = parser.parse_args()
    texts = [x.text for x in load_split(Run(arguments.run), "dev")[: arguments.lines]]
    command = [sys.executable, "-m", "grape_cli", "predict", "--json", "--run", str(arguments.run)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def time_lines(lines: list[str]) -> float:
            assert process.stdin and process.stdout
            start = time.perf_counter()
            process.stdin.write("".join(f"{line}\n" for line in lines).encode())
            process.stdin.flush()
            assert all(process.stdout.readline() for _ in lines)
            return time.perf_counter() - start

        print(f"loading and the first line: {time_lines(texts[:1]):.1f} s")
        seconds = [time_lines([text]) for text in texts]
        print(f"one line at a time: median {1000 * statistics.median(seconds):.1f} ms")
        print(f"all at once: {1000 * time_lines(texts) / len(texts):.1f} ms for each line")


if __name__ == "__main__":
    main()
