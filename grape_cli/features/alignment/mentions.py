"""Finding the words of a training text that mention each rule of its program."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from grape_cli.features.copying import Text
from grape_cli.features.linking import STOP_WORDS, Linker
from grape_cli.features.rule_text import split_identifier
from grape_cli.grammar.rules import Grammar

# The indices of a first word and of the word after the last.
Span = tuple[int, int]
_MIN_SCORE, _MIN_EXTENSION_SIMILARITY = 0.3, 0.5


def find_mentions(
    grammar: Grammar, linker: Linker, words: Sequence[str], rule_ids: Mapping[int, int]
) -> dict[int, Span]:
    """Map the step indices in `rule_ids` to spans, by greedy matching from the best link down.

    Rules of different symbols may share a span. A step is left out if its span is ambiguous.
    """
    steps_by_rule = defaultdict[int, list[int]](list)
    for step_index, rule_id in rule_ids.items():
        steps_by_rule[rule_id].append(step_index)
    used_rule_ids, links = list(steps_by_rule), linker.link_words(words)
    columns = [linker.columns[rule_id] for rule_id in used_rule_ids]
    scores, similarities = links.scores[:, columns], links.word_similarity[:, columns]
    can_extend = (similarities >= _MIN_EXTENSION_SIMILARITY) & (
        scores >= 0.8 * scores.max(1, keepdims=True, initial=0)
    )
    # By word index: its span, the symbols whose rules share it, and the first such rule's score.
    matches: dict[int, tuple[Span, set[str], float]] = {}
    spans, best_scores = defaultdict[int, list[Span]](list), dict[int, float]()
    for index, column in sorted(
        np.argwhere(scores >= _MIN_SCORE).tolist(), key=lambda x: -scores[*x]
    ):
        rule_id, score = used_rule_ids[column], float(scores[index, column])
        lhs = grammar.rules[rule_id].lhs
        if score < 0.7 * best_scores.get(rule_id, 0) or not _is_replaceable(
            words[index], rule_id, linker
        ):
            continue
        if index in matches:
            span, symbols, first_score = matches[index]
            if lhs in symbols or score < 0.6 * first_score:
                continue
            symbols.add(lhs)
        else:
            start, stop = index, index + 1
            while start and can_extend[start - 1, column] and start - 1 not in matches:
                start -= 1
            while stop < len(words) and can_extend[stop, column] and stop not in matches:
                stop += 1
            span = start, stop
            matches.update(dict.fromkeys(range(start, stop), (span, {lhs}, score)))
        best_scores.setdefault(rule_id, score)
        spans[rule_id].append(span)

    mentions: dict[int, Span] = {}
    for rule_id, step_indices in steps_by_rule.items():
        rule_spans = sorted(spans[rule_id][: len(step_indices)])
        # One mention can stand for several uses, but a number is often a default in the others.
        if len(rule_spans) == 1 and not linker.phrases[rule_id][0][0].isdecimal():
            rule_spans *= len(step_indices)
        if len(rule_spans) == len(step_indices):
            mentions.update(zip(step_indices, rule_spans, strict=True))
    return mentions


def to_character_slice(text: Text, span: Span) -> slice:
    return slice(text.words[span[0]].start, text.words[span[1] - 1].end)


def _is_replaceable(word: str, rule_id: int, linker: Linker) -> bool:
    """A stop word has a function of its own, and a word such as `180cm` also holds a value."""
    phrases = linker.phrases[rule_id]
    if word in STOP_WORDS:
        return (word,) in phrases
    return word.isalpha() or len(split_identifier(word)) <= 1 or any(map(str.isdecimal, phrases[0]))
