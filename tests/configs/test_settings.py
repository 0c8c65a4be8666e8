import re
from pathlib import Path

import pytest

from grape_cli.configs.settings import (
    CONFIG_DIRECTORY,
    list_setting_keys,
    read_config,
    resolve_settings,
)
from grape_cli.core.errors import GrapeError


@pytest.mark.parametrize(
    "text",
    [
        "width: 64\nseed: 10\nlearning_rate: 0.001\n",
        "\ufeff---\r\n# mine\r\nwidth: '64'\r\n\r\nseed: 010  \r\nlearning_rate: 1e-3",
        '{"width": 64, "seed": 10, "learning_rate": 1.0e-3}',
    ],
)
def test_read_config_accepts_equivalent_yaml_syntax(tmp_path, text):
    (path := tmp_path / "c.yaml").write_bytes(text.encode())
    assert read_config(path) == {"width": 64, "seed": 10, "learning_rate": 0.001}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("width: 64\nwidth: 32", "c.yaml:2: 'width' is set twice"),
        ("\ndropuot: 0", "c.yaml:2: unknown setting 'dropuot'. Did you mean 'dropout'"),
        ("dropout: 0,1", "c.yaml:1: dropout = '0,1'"),
        ("model:\n  width: 3", "c.yaml:1: settings are not nested"),
        ("width: [", "not valid YAML"),
        ("width: !!python/object/apply:os.getcwd []", "not nested"),
    ],
)
def test_config_errors_report_line_number(tmp_path, text, message):
    (path := tmp_path / "c.yaml").write_text(text)
    with pytest.raises(GrapeError, match=message):
        read_config(path)


def test_overrides_take_precedence_and_replace_budget():
    settings = resolve_settings(["django"], {"preset": "paper", "width": 64, "minutes": 2})
    assert (settings.width, settings.ast_blocks, settings.min_value_count) == (64, 5, 3)
    assert (settings.steps, settings.epochs, settings.minutes) == (None, None, 2)
    assert resolve_settings([], {}, "cuda").preset == "gpu"


def test_gpu_preset_keeps_the_width_that_a_bundled_learning_rate_was_chosen_for():
    assert resolve_settings(["django"], {}, "cuda").width == 256
    assert resolve_settings(["atis"], {}, "cuda").width == resolve_settings(["atis"], {}).width


@pytest.mark.parametrize(
    "path", sorted(CONFIG_DIRECTORY.glob("*.yaml")), ids=lambda path: path.stem
)
def test_bundled_configs_are_valid(path):
    assert read_config(path)


def test_docs_list_every_setting_key():
    docs = (Path(__file__).parents[2] / "docs/training.md").read_text("utf-8")
    assert set(list_setting_keys()) <= set(re.findall(r"`(\w+)`", docs))
