"""Two processes on this machine, started by `--processes` or by torchrun."""

import ipaddress
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from grape_cli.storage.runs import MODEL_FILE, Run

DETERMINISTIC = dict.fromkeys(
    ["dropout", "word_dropout", "swap_values", "grafts", "reverse", "linking"], 0
)
# Python imports this at start-up. It makes every collective that pickles objects fail.
PICKLE_GUARD = """
import torch.distributed.distributed_c10d as c10d
c10d._object_to_tensor = c10d._tensor_to_object = None
"""


def start_processes(launcher, *arguments):
    command = ["-m", "grape_cli", *arguments, "--processes", "2"]
    if launcher == "torchrun":
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
        options = f"--nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port} -m -- grape_cli"
        command = ["-m", "torch.distributed.run", *options.split(), *arguments]
    Path("guard").mkdir(exist_ok=True)
    Path("guard/sitecustomize.py").write_text(PICKLE_GUARD)
    python_path = os.pathsep.join([os.path.abspath("guard"), os.environ["PYTHONPATH"]])
    return subprocess.Popen(
        [sys.executable, *map(str, command), "--device", "cpu"],
        env=os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": python_path},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def wait_for_result(process):
    out, err = process.communicate(timeout=200)
    assert process.returncode == 0, err
    return json.loads(out)


def wait_for_validation(process, run):
    while process.poll() is None and not run.read_history():
        time.sleep(0.005)


def load_weights(run_directory):
    return torch.cat([x.flatten() for x in load_file(Path(run_directory, MODEL_FILE)).values()])


def list_listening_addresses(process):
    psutil = pytest.importorskip("psutil")
    parent = psutil.Process(process.pid)
    return {
        child.pid: [x.laddr.ip for x in child.net_connections() if x.status == psutil.CONN_LISTEN]
        for child in (parent, *parent.children(recursive=True))
    }


def test_update_equals_that_of_one_process(grape, shop):
    # Batches of 7 and 1 give the ranks unequal parts, and then nothing to the second.
    settings = DETERMINISTIC | {"batch_size": 7, "steps": 7, "validations": 1}
    settings |= {"precision": "float32", "grape_interval": 3, "gradient_accumulation_steps": 2}
    options = [*shop.data_options, *shop.build_set_options(**settings), "--json"]
    process = start_processes("processes", "train", *options, "--run", "two")
    single = grape("train", *options, "--device", "cpu", "--run", "one").json
    grape("train", *options, "--set", "learning_rate=1e-30", "--run", "initial")
    assert wait_for_result(process)["examples_seen"] == single["examples_seen"]
    update = load_weights("one") - load_weights("initial")
    assert (load_weights("two") - load_weights("one")).norm() < 0.01 * update.norm()
    one, two = (Run(Path(name)).read_history()[-1].loss for name in ("one", "two"))
    assert two == pytest.approx(one, rel=1e-4)


def test_stopped_group_resumes_bit_exactly_and_listens_only_on_loopback(grape, shop):
    settings = shop.build_set_options(steps=20, validations=5, batch_size=4, linking=False)
    options = [*shop.data_options, *settings, "--json"]
    complete = start_processes("processes", "train", *options, "--run", "complete")
    stopped, run = start_processes("processes", "train", *options), Run(Path("runs/shop-001"))
    wait_for_validation(stopped, run)
    addresses = list_listening_addresses(stopped)
    stopped.send_signal(signal.SIGTERM)
    assert len(addresses) == 2 and all(addresses.values())
    assert all(ipaddress.ip_address(x).is_loopback for xs in addresses.values() for x in xs)
    assert stopped.communicate(timeout=200)[1].count("stopped at step") == 1
    assert wait_for_result(complete)["steps"] == 20
    resumed = wait_for_result(start_processes("torchrun", "train", "--resume", "--json"))
    assert resumed["resumed_from"] > 0
    assert [*Path("runs").iterdir()] == [run.path]
    assert torch.equal(load_weights(run.path), load_weights("complete"))


def test_compare_sends_workers_a_naming_job_for_each_run(grape, shop):
    Path("a.py").write_text("def get_a(self): return self.a\ndef set_a(self, x): self.a = x\n")
    data_options = "--task", "naming", "--grammar", "python", "--train", "a.py", "--test", "a.py"
    options = *data_options, *shop.build_set_options(steps=2), "--seeds", "1", "--json"
    result = wait_for_result(start_processes("processes", "compare", *options))
    assert len(result["grape"]) == len(result["lookup"]) == 1


@pytest.mark.parametrize("launcher", ["processes", "torchrun"])
def test_invalid_setting_is_reported_once_and_ends_the_group(grape, shop, launcher):
    process = start_processes(launcher, "train", *shop.data_options, "--set", "heads=5")
    err = process.communicate(timeout=200)[1]
    assert process.returncode and err.count("must be a multiple of heads") == 1
    assert not Path("runs").exists()
