"""Create ./.venv with the versions in constraints.txt, then run the demo or the tests.

python3 scripts/start.py demo
python3 scripts/start.py test [PYTEST OPTIONS]
"""

import os
import shlex
import subprocess
import sys
import venv
from pathlib import Path

MIN_PYTHON_VERSION = (3, 15)
ROOT = Path(__file__).resolve().parents[1]
BIN_DIRECTORY = ROOT / ".venv" / ("Scripts" if os.name == "nt" else "bin")
DEMO_COMMANDS = """
grape build-graph demo
grape train --dataset demo
grape predict "show the names of customers in San Pedro older than 30"
grape export embeddings.safetensors
"""


def run_command(program: str, *arguments: str, failure_message: str = "") -> None:
    print(f"\n$ {shlex.join([program, *arguments])}", flush=True)
    if exit_status := subprocess.run([BIN_DIRECTORY / program, *arguments], cwd=ROOT).returncode:
        sys.exit(failure_message or exit_status)


def create_environment() -> None:
    """Create ./.venv unless it exists with pip and a supported interpreter."""
    if not list(BIN_DIRECTORY.glob("pip*")):
        venv.create(BIN_DIRECTORY.parent, with_pip=True, symlinks=os.name != "nt")
    version_check = f"import sys; sys.exit(sys.version_info < {MIN_PYTHON_VERSION})"
    if subprocess.run([BIN_DIRECTORY / "python", "-c", version_check]).returncode:
        sys.exit(f"{BIN_DIRECTORY.parent} uses an older Python. Delete it and run this again.")


def install_package(requirement: str) -> None:
    """Install wheels only: a source build of torch or numpy takes minutes before it fails."""
    run_command(
        *("python", "-m", "pip", "install", "-q", "--no-compile", "--only-binary", ":all:"),
        *("-c", "constraints.txt", "-e", requirement),
        failure_message="Installation failed. If pip found no matching distribution, that package "
        f"has no wheel for Python {sys.version.split()[0]} on this platform, or the package index "
        "is unreachable.",
    )


def main(job: str = "", *pytest_options: str) -> None:
    if job not in ("demo", "test"):
        sys.exit(__doc__)
    if sys.version_info < MIN_PYTHON_VERSION:
        required_version = ".".join(map(str, MIN_PYTHON_VERSION))
        sys.exit(f"grape needs Python {required_version} or later, not {sys.version.split()[0]}.")
    create_environment()
    install_package("." if job == "demo" else ".[dev]")
    if job == "test":
        run_command("pytest", "-nauto", "--maxprocesses=4", "--dist=worksteal", *pytest_options)
    else:
        for line in DEMO_COMMANDS.strip().splitlines():
            run_command(*shlex.split(line))
        print(f"\nTo continue, activate the environment in {BIN_DIRECTORY} and run: grape --help")


if __name__ == "__main__":
    main(*sys.argv[1:])
