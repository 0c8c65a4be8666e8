"""The specification of a pretrained encoder, and the tokenization of words into its subwords."""

import hashlib
import importlib
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError

from grape_cli.core.errors import GrapeError
from grape_cli.core.files import redact_absolute_path
from grape_cli.features.copying import Text

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
# A word, or a quoted string, is truncated to this many subwords.
MAX_WORD_SUBWORDS = 8


@dataclass(frozen=True)
class PretrainedEncoderSpec:
    """All that a run needs, besides the weights, to use an encoder offline."""

    name: str
    # The hub's commit, or the SHA-256 of a directory's weights.
    revision: str | None
    config: dict[str, Any]
    tokenizer_json: str
    # The special tokens before and after a text, and its maximum length including them.
    prefix_ids: list[int]
    suffix_ids: list[int]
    max_length: int


@contextmanager
def use_transformers(name: str) -> Iterator[Any]:
    """Yield `transformers`, and convert its errors about the model `name` to `GrapeError`."""
    try:
        transformers = importlib.import_module("transformers")
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        # That also disabled the hub's download bars, which a terminal should show.
        if sys.stderr.isatty():
            importlib.import_module("huggingface_hub.utils").enable_progress_bars()
        yield transformers
    except (OSError, ValueError, KeyError, RuntimeError, ImportError, SafetensorError) as error:
        reason = " ".join(str(error).split())[:300]
        raise GrapeError(f"cannot load the encoder {name!r}: {reason}") from None


def select_model_class(transformers: Any, config: Any) -> Any:
    """Return the `Auto` class that builds the model's bidirectional text encoder."""
    if type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING:
        return transformers.AutoModelForTextEncoding
    # That mapping omits many encoders, such as MPNet, which all have a masked language model.
    if type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not config.is_encoder_decoder:
        return transformers.AutoModel
    raise ValueError(f"a {config.model_type} model is not a text encoder")


def _hash_weights(model_directory: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(model_directory.glob("*.safetensors")):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def resolve_model_source(name: str) -> str:
    """Return the model's directory if it is local or cached, and otherwise `name`.

    Without a network, the hub's client retries each request for 23 s, even for a cached model.
    """
    hub = importlib.import_module("huggingface_hub")
    if Path(name).is_dir():
        return name
    paths = [hub.try_to_load_from_cache(name, x) for x in ("model.safetensors", "tokenizer.json")]
    if all(isinstance(path, str) for path in paths):
        return str(Path(paths[0]).parent)
    try:
        hub.get_hf_file_metadata(hub.hf_hub_url(name, "config.json"))
    except Exception as error:  # Its HTTP library's errors have no common base with OSError.
        if not hub.try_to_load_from_cache(name, "config.json"):
            raise OSError(f"it is no directory, and the hub does not serve it: {error}") from None
    return name


def load_encoder_spec(name: str) -> PretrainedEncoderSpec:
    """`name` is a directory or a Hugging Face hub id. The model's custom code is never run."""
    with use_transformers(name) as transformers:
        source = resolve_model_source(name)
        config_path = transformers.utils.cached_file(source, "config.json")
        if config_path is None:
            raise OSError("it has no config.json")
        model_directory = Path(config_path).parent
        options = {"trust_remote_code": False}
        config = transformers.AutoConfig.from_pretrained(source, **options)
        select_model_class(transformers, config)
        tokenizer = transformers.AutoTokenizer.from_pretrained(source, **options)
    backend = tokenizer.backend_tokenizer
    backend.no_padding()
    backend.no_truncation()
    sample = backend.encode("a")
    text_indices = [i for i, is_special in enumerate(sample.special_tokens_mask) if not is_special]
    # Some models offset their position ids by 2.
    position_count = getattr(config, "max_position_embeddings", 514) - 2
    config_values = json.loads(config.to_json_string(use_diff=False))
    return PretrainedEncoderSpec(
        name=redact_absolute_path(name),
        revision=_hash_weights(model_directory) if Path(name).is_dir() else model_directory.name,
        # Private keys include the path that the config was loaded from.
        config={key: value for key, value in config_values.items() if not key.startswith("_")},
        tokenizer_json=backend.to_str(),
        prefix_ids=sample.ids[: text_indices[0]],
        suffix_ids=sample.ids[text_indices[-1] + 1 :],
        max_length=min(tokenizer.model_max_length, position_count),
    )


class SubwordTokenizer:
    """Tokenizes each word separately, so that it keeps its row and can be copied verbatim."""

    def __init__(self, spec: PretrainedEncoderSpec) -> None:
        self.tokenizer = importlib.import_module("tokenizers").Tokenizer.from_str(
            spec.tokenizer_json
        )
        self._word_rows: dict[str, list[int]] = {}

    def encode_words(self, text: Text) -> np.ndarray:
        """Return [S, MAX_WORD_SUBWORDS]: subword ids plus 1, zero-padded. Row 0 has none."""
        padding = [0] * MAX_WORD_SUBWORDS
        rows, previous_end = [padding], 0
        for word in text.words:
            surface = " " * (word.start > previous_end) + text.raw[word.start : word.end]
            if surface not in self._word_rows:
                valid_unicode = surface.encode(errors="replace").decode()
                ids = self.tokenizer.encode(valid_unicode, add_special_tokens=False).ids
                self._word_rows[surface] = ([x + 1 for x in ids] + padding)[:MAX_WORD_SUBWORDS]
            rows.append(self._word_rows[surface])
            previous_end = word.end
        return np.array(rows, np.int32)
