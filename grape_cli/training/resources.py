"""Choosing and loading a new run's pretrained encoder and lexicon."""

import logging

from grape_cli.configs.settings import Settings
from grape_cli.core.errors import GrapeError
from grape_cli.data.examples import Dataset
from grape_cli.features.subwords import DEFAULT_ENCODER, load_encoder_spec
from grape_cli.inference.model import Model
from grape_cli.nn.word_encoder import WordEncoder
from grape_cli.tasks.base import TextResources
from grape_cli.tasks.lexicon import select_synonyms

_logger = logging.getLogger("grape")


def load_text_resources(
    dataset: Dataset, settings: Settings, is_encoder_chosen: bool, base: Model | None
) -> tuple[Settings, TextResources]:
    """Also return `settings` with the encoder that is used. Only the default one is optional."""
    synonyms = select_synonyms(dataset.language, dataset.lexicon, settings)
    is_inherited = base is not None and base.task.input_kind == "text"
    if settings.linking and not is_encoder_chosen and not is_inherited:
        try:
            resources = _load_encoder(DEFAULT_ENCODER, settings)
            settings = settings.model_copy(update={"encoder": DEFAULT_ENCODER})
        except GrapeError as error:
            _logger.warning(
                f"Training without a pretrained encoder, so words link to rules by spelling alone. "
                f"--encoder takes a directory, or none. The cause: {error}"
            )
            resources = TextResources()
    elif settings.encoder is None:
        resources = TextResources()
    elif base and not is_encoder_chosen and (base.task.word_encoder or not settings.linking):
        # An inherited encoder comes from the base run, so its directory need not exist any more.
        word_encoder = base.task.word_encoder if settings.linking else None
        resources = TextResources(base.task.featurizer.vocabulary.encoder_spec, word_encoder)
    else:
        resources = _load_encoder(settings.encoder, settings)
    return settings, resources._replace(synonyms=synonyms)


def _load_encoder(name: str, settings: Settings) -> TextResources:
    spec = load_encoder_spec(name)
    return TextResources(
        spec, WordEncoder.from_pretrained(spec, name) if settings.linking else None
    )
