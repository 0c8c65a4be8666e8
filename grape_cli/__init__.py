"""Grammar-preserving rule embeddings. Each name is imported on first use, and torch with it."""

__lazy_modules__ = [
    "grape_cli.api",
    "grape_cli.embeddings.table",
    "grape_cli.inference.model",
    "grape_cli.nn.grape",
    "grape_cli.tokenizer.logits_processor",
    "grape_cli.tokenizer.rule_tokenizer",
]

from grape_cli.api import evaluate, train
from grape_cli.core.errors import GrapeError, ParseError
from grape_cli.core.version import __version__ as __version__
from grape_cli.embeddings.table import Embeddings
from grape_cli.grammar.graph import RelationGraph
from grape_cli.inference.model import Model
from grape_cli.languages import Language, load_language
from grape_cli.nn.grape import Grape
from grape_cli.tokenizer.logits_processor import GrammarLogitsProcessor
from grape_cli.tokenizer.rule_tokenizer import RuleTokenizer

__all__ = [
    "Embeddings",
    "GrammarLogitsProcessor",
    "Grape",
    "GrapeError",
    "Language",
    "Model",
    "ParseError",
    "RelationGraph",
    "RuleTokenizer",
    "evaluate",
    "load_language",
    "train",
]
