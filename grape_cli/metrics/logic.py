"""ExeAcc: equality of logical forms up to the operand order of conjunctions and disjunctions."""

from collections.abc import Sequence

# Prolog's disjunction and conjunction, in ascending precedence.
INFIX_OPERATORS = (";", ",")
# The lambda calculus's conjunction and disjunction.
PREFIX_OPERATORS = ("and", "or")
# The Prolog tokens after which a parenthesis groups goals. After any other, it encloses arguments.
GROUP_PREDECESSORS = ("(", "\\+", *INFIX_OPERATORS)

# A token, or a subtree id.
Item = str | int


def are_equivalent(left_tokens: Sequence[str], right_tokens: Sequence[str]) -> bool:
    """Compare two well-formed lambda terms, or two Prolog queries."""
    subtree_ids: dict[tuple[Item, ...], int] = {}
    return _intern_tree(left_tokens, subtree_ids) == _intern_tree(right_tokens, subtree_ids)


def _intern_tree(tokens: Sequence[str], subtree_ids: dict[tuple[Item, ...], int]) -> int:
    """Assign ids bottom-up, so that equivalent subtrees have equal ids at any nesting depth."""

    def intern_items(*items: Item) -> int:
        return subtree_ids.setdefault(items, len(subtree_ids))

    def intern_subtree(items: list[Item], is_group: bool) -> int:
        for operator in INFIX_OPERATORS if is_group else ():
            if operator in items:
                operands = _split_operands(items, operator)
                operand_ids = sorted(intern_subtree(operand, True) for operand in operands)
                return intern_items(operator, *operand_ids)
        if items and items[0] in PREFIX_OPERATORS and "," not in items:
            return intern_items(items[0], *sorted(items[1:], key=repr))
        return intern_items(*items)

    stack: list[list[Item]] = [[]]
    for token in tokens:
        if token == "(":
            stack.append([])
        elif token == ")" and len(stack) > 1:
            items = stack.pop()
            is_group = not stack[-1] or stack[-1][-1] in GROUP_PREDECESSORS
            stack[-1].append(intern_subtree(items, is_group))
        else:
            stack[-1].append(token)
    return intern_items(*(intern_subtree(items, True) for items in stack))


def _split_operands(items: list[Item], operator: str) -> list[list[Item]]:
    operands: list[list[Item]] = [[]]
    for item in items:
        if item == operator:
            operands.append([])
        else:
            operands[-1].append(item)
    return operands
