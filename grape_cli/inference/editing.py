"""Applying a trained network to an edited grammar or an extended lexicon, with no training."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from grape_cli.core.errors import GrapeError, ParseError
from grape_cli.data.examples import Split
from grape_cli.features import privacy
from grape_cli.features.actions import Fragment
from grape_cli.features.fragment_transfer import transfer_fragments
from grape_cli.features.vocabulary import (
    Vocabulary,
    find_inherited_values,
    list_lexicon_values,
    merge_unique,
)
from grape_cli.grammar.matching import GrammarMatch, inline_new_groups, match_grammars
from grape_cli.grammar.rules import Grammar
from grape_cli.grammar.sample import sample_derivations
from grape_cli.languages import Language, load_language
from grape_cli.nn.ensemble import Ensemble
from grape_cli.nn.transfer import transfer_weights
from grape_cli.tasks.base import Task
from grape_cli.tasks.lexicon import select_synonyms


def load_edited_language(path: str | Path, old_grammar: Grammar) -> Language:
    """Keep the run's start symbol, which `--start` may have chosen, if the file still has it."""
    language = load_language(path)
    if (
        old_grammar.start != language.grammar.start
        and old_grammar.start in language.grammar.defined
    ):
        language = load_language(path, old_grammar.start)
    if not match_grammars(old_grammar.without_values(), language.grammar).rule_ids:
        raise GrapeError(f"{path} has no rule in common with the run's grammar. Train a new run.")
    if language.kind == "generic":
        return type(language)(inline_new_groups(old_grammar, language.grammar))
    return language


def adapt_model(
    task: Task, network: Ensemble, language: Language, lexicon: Split
) -> tuple[Task, Ensemble]:
    """A new rule has no learned vector: it uses those of its name, siblings and neighbours."""
    if task.input_kind != "text":
        raise GrapeError("--grammar and --lexicon need a run that was trained on pairs")
    settings, vocabulary = network.settings, task.featurizer.vocabulary
    synonyms = merge_unique(select_synonyms(language, lexicon, settings), vocabulary.synonyms)
    values = find_inherited_values(language, task.grammar) + list_lexicon_values(language, synonyms)
    values += privacy.choose_default_values(
        language, {terminal for terminal, _ in values}, Counter()
    )
    grammar = language.grammar.with_values(values := sorted(set(values)))
    match = match_grammars(task.grammar, grammar)
    fragment_rows = transfer_fragments(vocabulary.fragments, match, task.grammar, grammar)
    vocabulary = replace(
        _renumber_rules(vocabulary, match, grammar, list(fragment_rows)),
        synonyms=synonyms,
        fallback_program=_choose_fallback_program(language, vocabulary.fallback_program, values),
    )
    spec = replace(task.spec, language=language)
    new_task = type(task)(spec, grammar, vocabulary, settings.features, task.word_encoder)
    new_network = new_task.build_network(settings)
    for member, new_member in zip(network.members, new_network.members, strict=True):
        transfer_weights(member, new_member, clears_new_rows=True)
        old_biases, new_biases = member.fragments.weight.data, new_member.fragments.weight.data
        for row, source_rows in enumerate(fragment_rows.values()):
            new_biases[row] = old_biases[source_rows].mean(0)
    return new_task, new_network


def _renumber_rules(
    vocabulary: Vocabulary, match: GrammarMatch, new: Grammar, fragments: list[Fragment]
) -> Vocabulary:
    units = {str(old_id): str(new_id) for old_id, new_id in match.rule_ids.items()}
    old_ids = {new_id: old_id for old_id, new_id in match.rule_ids.items()}
    return replace(
        vocabulary,
        fragments=fragments,
        translation_table={
            units.get(unit, unit): row
            for unit, row in vocabulary.translation_table.items()
            if unit in units or not unit.isdecimal()
        },
        link_statistics=vocabulary.link_statistics._replace(
            rule_keys=[old_ids.get(rule_id, -1 - rule_id) for rule_id in range(len(new.rules))]
        ),
        private_rule_ids=None,
    )


def _choose_fallback_program(language: Language, program: str, values: list[privacy.Value]) -> str:
    with suppress(ParseError):
        language.parse(program)
        return program
    derivations = sample_derivations(language.grammar, 1, 0, language.accepts_value)
    return privacy.build_fallback_program(language, derivations, values, set(values))
