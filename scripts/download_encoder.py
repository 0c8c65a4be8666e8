"""Download the default encoder, and print its directory: for `--encoder` or `GRAPE_ENCODER`."""

from pathlib import Path

from transformers.utils import cached_file

from grape_cli.features.subwords import DEFAULT_ENCODER, load_encoder_spec

load_encoder_spec(DEFAULT_ENCODER)
print(Path(cached_file(DEFAULT_ENCODER, "model.safetensors")).parent)
