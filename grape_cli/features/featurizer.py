"""The conversion of texts and derivations to arrays."""

from collections.abc import Callable, Iterator, Sized
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from grape_cli.configs.settings import FeatureSettings
from grape_cli.core.tokenization import SHAPE_COUNT, compute_word_shapes
from grape_cli.features.actions import Actions, Frontier
from grape_cli.features.alignment.ibm1 import AlignedWordIndex
from grape_cli.features.copying import CopyMatch, Text
from grape_cli.features.correction import TextCorrector
from grape_cli.features.link_features import LINK_COLUMN_COUNT, LinkFeaturizer
from grape_cli.features.linking import Embedder, Linker
from grape_cli.features.normalization import NormalizedText, TextTokenizer
from grape_cli.features.rule_text import verbalize_rules
from grape_cli.features.stems import STEM_LENGTHS, build_stem_ids, get_word_stems
from grape_cli.features.subwords import SubwordTokenizer
from grape_cli.features.vocabulary import UNKNOWN_ID, Vocabulary, normalize_word
from grape_cli.grammar.derivation import Derivation, Step
from grape_cli.grammar.rules import Grammar
from grape_cli.languages import Language

MAX_WORD_CHARACTERS = 10
# The columns of a word's row, after its id and its shape.
CHARACTER_COLUMNS = slice(2, 2 + MAX_WORD_CHARACTERS)
STEM_COLUMNS = slice(CHARACTER_COLUMNS.stop, CHARACTER_COLUMNS.stop + len(STEM_LENGTHS))
LINK_COLUMNS = slice(STEM_COLUMNS.stop, STEM_COLUMNS.stop + LINK_COLUMN_COUNT)
# The transform index of a word that is aligned with a step, but not copied by it.
ALIGNED_WORD = -1
# The columns of a step's row: the previous step's action and ancestors, then `Frontier`'s fields.
PREVIOUS_ACTION, PREVIOUS_PARENT, PREVIOUS_GRANDPARENT = range(3)
SYMBOL, ENCLOSING_RULE, CHILD_INDEX, ITEM_INDEX, DEPTH, PARENT, GRANDPARENT = range(3, 10)
PATH_START = 10
# The columns that hold indices of other steps.
ANCESTOR_COLUMNS = [PREVIOUS_PARENT, PREVIOUS_GRANDPARENT, PARENT, GRANDPARENT]

# A reader's input for one example. Its length is the number of rows that the decoder attends to.
# For a text it is [S, STEM_COLUMNS.stop]: word id, shape, characters and stems, followed by any
# links and any pretrained encoder's subwords. Row 0 is a sentinel, not a word.
EncodedInput = Sized


class EncodedExample(NamedTuple):
    """One example, or one window of a long one."""

    words: EncodedInput
    # [T, PATH_START + PATH_LENGTH]: the decoder's input at each step.
    steps: np.ndarray
    # [T]: the reference action, or -1 for a value that has no rule.
    targets: np.ndarray
    # [M, 4]: step, first word's row, extra word count and transform index of each copy and each
    # aligned word.
    copies: np.ndarray


class Featurizer:
    def __init__(
        self,
        grammar: Grammar,
        vocabulary: Vocabulary,
        settings: FeatureSettings,
        embed: Embedder | None = None,
        language: Language | None = None,
    ) -> None:
        """`language` is needed if the vocabulary has text conventions."""
        self.vocabulary, self.settings = vocabulary, settings
        self.actions = Actions(grammar, vocabulary.fragments, fold_leaves=not settings.linking)
        self.links: LinkFeaturizer | None = None
        if settings.linking:
            linker = Linker(verbalize_rules(grammar, vocabulary.synonyms), embed)
            self.links = LinkFeaturizer(self.actions, linker)
        # Two special ids: the previous action at the first step, and after a value with no rule.
        self.start_action, self.copy_action = len(self.actions), len(self.actions) + 1
        self.word_ids = {word: index for index, word in enumerate(vocabulary.words)}
        self._character_ids = {x: index for index, x in enumerate(vocabulary.characters)}
        encoder_spec = vocabulary.encoder_spec
        has_subwords = settings.has_contextual_encoder
        self._subword_tokenizer = (
            SubwordTokenizer(encoder_spec) if encoder_spec and has_subwords else None
        )
        self._stem_ids = build_stem_ids(grammar)
        self._aligned_words = AlignedWordIndex(
            vocabulary.translation_table if settings.alignment_coverage else {}, self.actions
        )
        self._word_rows: dict[str, list[int]] = {}
        self._copy_matches = WeakKeyDictionary[Text, dict[str, list[CopyMatch]]]()
        self._tokenizer = None
        if vocabulary.text_conventions:
            assert language is not None
            self._tokenizer = TextTokenizer(
                language, vocabulary.text_conventions, vocabulary.synonyms
            )

    def tokenize_pair(self, pair: tuple[Text, Derivation]) -> tuple[Text, Derivation]:
        """Apply the run's text conventions to a pair for teacher forcing. Nothing is corrected."""
        text, derivation = pair
        if self._tokenizer is None or isinstance(text, NormalizedText):
            return pair
        return self._tokenizer.tokenize_text(text.raw, derivation), derivation

    def normalize_text(self, text: Text) -> Text:
        """Return a text to predict from, as a training text would have had it."""
        if self._tokenizer is None:
            return text
        return self._corrector.correct_text(self._tokenizer.tokenize_text(text.raw))

    @cached_property
    def _corrector(self) -> TextCorrector:
        vocabulary = self.vocabulary
        assert vocabulary.text_conventions is not None
        phrases = self.links.linker.phrases if self.links else verbalize_rules(self.actions.grammar)
        spec = vocabulary.encoder_spec
        return TextCorrector(
            vocabulary.text_conventions,
            vocabulary.words,
            (word for rule_phrases in phrases for phrase in rule_phrases for word in phrase),
            SubwordTokenizer(spec).tokenizer if spec else None,
        )

    def encode_text(self, text: Text) -> np.ndarray:
        rows = [[0] * STEM_COLUMNS.stop, *(self._encode_word(word.text) for word in text.words)]
        array = np.array(rows, dtype=np.int32)
        array[:, 1] = [SHAPE_COUNT, *compute_word_shapes(text.words)]
        encoders = self.links, self._subword_tokenizer
        return np.hstack([array, *(x.encode_words(text) for x in encoders if x is not None)])

    def align_words(self, text: Text) -> Callable[[Step], list[int]]:
        """Return a function from an action or a value to the rows of the words it accounts for."""
        get_translated_rows = self._aligned_words(text)
        if self.links is None:
            return get_translated_rows
        linked_rows = self.links.align_words(text)
        return lambda step: linked_rows.get(step) or get_translated_rows(step)

    def _encode_word(self, word: str) -> list[int]:
        if word not in self._word_rows:
            key = characters = normalize_word(word, self.settings)
            if len(key) > MAX_WORD_CHARACTERS:
                # Keep the suffix, which is the most informative about the word's role.
                characters = key[: MAX_WORD_CHARACTERS - 3] + key[-3:]
            row = [self.word_ids.get(key, UNKNOWN_ID), 0]
            row += [self._character_ids.get(character, UNKNOWN_ID) for character in characters]
            row += [0] * (CHARACTER_COLUMNS.stop - len(row))
            row += [self._stem_ids.get(stem, 0) for stem in get_word_stems(key)]
            self._word_rows[word] = row + [0] * (STEM_COLUMNS.stop - len(row))
        return self._word_rows[word]

    def find_copies(self, text: Text, value: str) -> list[CopyMatch]:
        matches_by_value, vocabulary = self._copy_matches.setdefault(text, {}), self.vocabulary
        if value not in matches_by_value:
            matches = text.find_copies(value, vocabulary.copy_transforms) if text.words else []
            max_length = vocabulary.max_copy_length
            matches_by_value[value] = [x for x in matches if x.extra_word_count < max_length]
        return matches_by_value[value]

    def get_value_rule(self, symbol: int, value: str, is_copyable: bool) -> int:
        """Return the lexical rule that a step uses for `value`, or -1 if it uses none."""
        must_copy = is_copyable and self.settings.prefer_copies
        return -1 if must_copy else self.actions.value_ids.get((symbol, value), -1)

    @staticmethod
    def build_step_row(
        previous_action: int, previous_frontier: Frontier, frontier: Frontier
    ) -> tuple[int, ...]:
        parent, grandparent = previous_frontier.parent_step, previous_frontier.grandparent_step
        return (previous_action, parent, grandparent, *frontier[:7], *frontier.path)

    def encode_derivation(
        self, text: Text, words: EncodedInput, derivation: Derivation
    ) -> Iterator[EncodedExample]:
        """Yield one example for each `settings.window` steps."""
        actions, get_aligned_rows = self.actions, self.align_words(text)
        rows, targets = [], []
        copies: list[tuple[int, ...]] = []
        frontier: Frontier | None = actions.root
        previous_action, previous_frontier = self.start_action, actions.root
        for index, step in enumerate(actions.fold_derivation(derivation)):
            assert frontier is not None
            rows.append(self.build_step_row(previous_action, previous_frontier, frontier))
            previous_frontier = frontier
            matches = self.find_copies(text, step) if isinstance(step, str) else []
            copies += [
                (index, match.start + 1, match.extra_word_count, match.transform_index)
                for match in matches
            ] or [(index, row, 0, ALIGNED_WORD) for row in get_aligned_rows(step)]
            if isinstance(step, str):
                target = self.get_value_rule(frontier.symbol, step, bool(matches))
                frontier = frontier.rest
            else:
                target, frontier = step, actions.advance_frontier(frontier, step, index)
            targets.append(target)
            previous_action = target if target >= 0 else self.copy_action
        example = EncodedExample(
            words,
            np.array(rows, dtype=np.int32),
            np.array(targets, dtype=np.int32),
            np.array(copies, dtype=np.int32).reshape(-1, 4),
        )
        yield from _split_windows(example, self.settings.window)


def _split_windows(example: EncodedExample, window: int) -> Iterator[EncodedExample]:
    if len(example.steps) <= window:
        yield example
        return
    for start in range(0, len(example.steps), window):
        steps = example.steps[start : start + window]
        steps[:, ANCESTOR_COLUMNS] = np.maximum(steps[:, ANCESTOR_COLUMNS] - start, 0)
        copies = example.copies[example.copies[:, 0] // window == start // window]
        copies[:, 0] -= start
        yield EncodedExample(example.words, steps, example.targets[start : start + window], copies)
