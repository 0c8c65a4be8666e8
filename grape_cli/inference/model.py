"""The public interface to a trained run."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from grape_cli.core import limits
from grape_cli.core.errors import GrapeError
from grape_cli.core.files import Paths, list_paths
from grape_cli.data.examples import Example, Split
from grape_cli.data.readers.lexicon import read_lexicon
from grape_cli.data.readers.methods import MethodExamples
from grape_cli.grammar.derivation import get_rule_ids
from grape_cli.inference import DEFAULT_MIN_CONFIDENCE
from grape_cli.inference.answers import Answer, AnswerOptions, ScoredPrediction, answer_examples
from grape_cli.inference.confidence import read_calibration
from grape_cli.inference.editing import adapt_model, load_edited_language
from grape_cli.inference.latency import inline_sublayers
from grape_cli.inference.prediction import predict_programs
from grape_cli.inference.program_vectors import embed_programs
from grape_cli.inference.search import BeamSearch
from grape_cli.languages import Language
from grape_cli.languages.methods.extraction import extract_methods
from grape_cli.metrics.user_functions import FunctionReference, load_validator
from grape_cli.nn.devices import choose_device
from grape_cli.nn.grape import Lookup
from grape_cli.nn.word_encoder import WordEncoder
from grape_cli.storage.checkpoints import read_tensors, set_weights
from grape_cli.storage.discovery import find_run
from grape_cli.storage.runs import ENCODER_FILE, MODEL_FILE, Run
from grape_cli.tasks import TASKS
from grape_cli.tasks.base import Task
from grape_cli.tasks.preparation import preprocess_text


class Suggestion(NamedTuple):
    # The method's "file:line", and its current name.
    origin: str
    name: str
    candidates: list[ScoredPrediction]


def load_task(run: Run) -> Task:
    vocabulary, word_encoder = run.read_vocabulary(), None
    if vocabulary.encoder_spec and run.settings.linking:
        with read_tensors(run.path / ENCODER_FILE) as (weights, _):
            word_encoder = WordEncoder(vocabulary.encoder_spec, weights)
    task_class = TASKS[run.manifest.kind]
    return task_class(
        run.dataset_spec, run.grammar, vocabulary, run.settings.features, word_encoder
    )


def build_text_examples(texts: Sequence[str]) -> list[Example]:
    if isinstance(texts, str):
        raise GrapeError("expected a list of texts; for one text, use predict")
    examples = [Example(text, "", f"text {number}") for number, text in enumerate(texts, 1)]
    for text, _, origin, *_ in examples:
        if not isinstance(text, str):
            raise GrapeError(f"{origin}: expected a string, not {text!r:.60}")
    return examples


class Model:
    """The best checkpoint of the run at `path`, or of the newest finished run.

    `grammar` is an edited version of the run's grammar, and `lexicon` adds synonyms to the run's.
    """

    def __init__(
        self,
        path: str | Path | Run | None = None,
        device: str = "auto",
        *,
        grammar: str | Path | None = None,
        lexicon: Paths = (),
    ) -> None:
        self.run = run = path if isinstance(path, Run) else find_run(path)
        self.task = load_task(run)
        with read_tensors(run.path / MODEL_FILE) as (weights, _):
            self.network = self.task.build_network(run.settings)
            set_weights(self.network, weights)
        if grammar or lexicon:
            language = load_edited_language(grammar, run.grammar) if grammar else self.language
            entries = read_lexicon(list_paths(lexicon))
            self.task, self.network = adapt_model(self.task, self.network, language, entries)
        self.network.to(choose_device(device)).eval()
        inline_sublayers(self.network)
        self.calibration = read_calibration(run)
        # The search, with the versions of the weights from which it computed its tables.
        self._cached_search: tuple[list[int], BeamSearch] | None = None

    @property
    def embedding(self) -> Lookup:
        """The trained Grape (or lookup) layer, for use in another model."""
        return self.network.primary.embedding

    @property
    def language(self) -> Language:
        return self.task.spec.language

    def rule_ids(self, program: str) -> list[int]:
        """Return a program as rows of `embedding`: its rules, and the values that have a rule."""
        if self.task.graph.tokens:
            raise GrapeError("a naming run embeds symbols, not rules")
        return get_rule_ids(self.task.grammar, self.language.parse(program))

    def embed_programs(self, programs: Iterable[str]) -> np.ndarray:
        """Return float32 unit vectors: one for each program or, for a naming run, each method."""
        return embed_programs(self, programs)

    def predict(
        self,
        text: str,
        *,
        min_confidence: float = DEFAULT_MIN_CONFIDENCE,
        validator: FunctionReference | None = None,
    ) -> str | None:
        """Return the most probable program for a text, or None if the model abstains."""
        self.check_texts([text])
        return self.answer([text], min_confidence=min_confidence, validator=validator)[0].program

    def search(
        self,
        texts: Sequence[str],
        top: int = 1,
        beam: int | None = None,
        *,
        validator: FunctionReference | None = None,
    ) -> list[list[ScoredPrediction]]:
        """Return up to `top` distinct programs for each text, most probable first.

        It does not abstain: a list is empty only if `validator` rejects every candidate.
        """
        texts = self.check_texts(texts)
        return [x.candidates for x in self.answer(texts, top, beam, validator=validator)]

    def answer(
        self,
        texts: Sequence[str],
        top: int = 1,
        beam: int | None = None,
        *,
        min_confidence: float = DEFAULT_MIN_CONFIDENCE,
        validator: FunctionReference | None = None,
    ) -> list[Answer]:
        """Return each text's program or the reason for abstaining, with its `search` results."""
        options = AnswerOptions(
            beam or self.run.settings.beam, top, min_confidence, load_validator(validator)
        )
        return self.answer_examples(build_text_examples(texts), options)

    def answer_examples(self, examples: Split, options: AnswerOptions) -> list[Answer]:
        if self.task.input_kind == "method":
            raise GrapeError("this run names methods. Give a file's source to name_methods.")
        # `embedding` is public, and training it further outdates the tables.
        versions = [parameter._version for parameter in self.embedding.parameters()]
        if not self._cached_search or self._cached_search[0] != versions or self.embedding.training:
            self._cached_search = versions, BeamSearch(self.task, self.network)
        return answer_examples(self._cached_search[1], examples, options, self.calibration)

    def check_texts(self, texts: Sequence[str]) -> list[str]:
        """Raise `GrapeError` for a text above the length limit. `texts` may be an iterator."""
        examples = build_text_examples(texts)
        for example in examples:
            preprocess_text(self.task.spec, example)
        return [example.text for example in examples]

    def name_methods(
        self, source: str, file: str = "<source>", top: int = 1, beam: int | None = None
    ) -> list[Suggestion]:
        """Suggest names for each method in a file's text. This needs a naming run."""
        if self.task.input_kind != "method":
            raise GrapeError("this run does not name methods. Train one with --task naming.")
        methods = extract_methods(source, file, self.language, limits.MAX_METHOD_NODES)
        beam_width = beam or self.run.settings.beam
        rankings = predict_programs(
            self.task, self.network, MethodExamples(methods), beam_width, top
        )
        return [
            Suggestion(
                method.origin,
                method.name,
                [ScoredPrediction.from_prediction(x, math.exp(x.log_prob)) for x in ranking],
            )
            for method, ranking in zip(methods, rankings, strict=True)
        ]
