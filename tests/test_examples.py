import ast
import random
import re
import runpy
from pathlib import Path

import pytest
import torch

EXAMPLE = Path(__file__).parents[1] / "examples/generate_python.py"


def test_gpt2_over_rule_ids_learns_and_samples_valid_programs(tmp_path, capsys):
    for name in "first", "second":
        (tmp_path / f"{name}.py").write_text(f"def {name}(x):\n    'Doc.'\n    return x + 1\n")
    random.seed(0)
    torch.manual_seed(0)
    programs = runpy.run_path(str(EXAMPLE))["train_and_sample"](tmp_path, 25)
    first_loss, last_loss = map(float, re.findall(r"loss (\S+)", capsys.readouterr().out))
    assert last_loss < first_loss / 2
    assert len(programs) == 4 and any(ast.parse(program).body for program in programs)
    assert all(isinstance(ast.parse(program), ast.Module) for program in programs)


def test_directory_without_functions_is_refused(tmp_path):
    with pytest.raises(SystemExit, match="no Python function"):
        runpy.run_path(str(EXAMPLE))["train_and_sample"](tmp_path, 1)
