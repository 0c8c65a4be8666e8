"""Weight transfer between networks with different grammars or vocabularies."""

import torch

from grape_cli.grammar.matching import match_grammars
from grape_cli.nn.treegen import TreeGen


@torch.no_grad()
def transfer_weights(source: TreeGen, target: TreeGen, clears_new_rows: bool = False) -> None:
    """Copy each tensor of a compatible shape, matching the rows of embedding tables by label."""
    old, new = source.actions.grammar, target.actions.grammar
    match = match_grammars(old, new)
    new_labels = match.symbols | {
        old.rules[old_id].label: new.rules[new_id].label
        for old_id, new_id in match.rule_ids.items()
    }
    source_tensors = source.state_dict()
    source_labels, target_labels = source.get_row_labels(), target.get_row_labels()
    for name, target_tensor in target.state_dict().items():
        source_tensor = source_tensors.get(name)
        if source_tensor is None or source_tensor.shape[1:] != target_tensor.shape[1:]:
            continue
        if name in target_labels:
            # A fragment's label has a line for each of its rules.
            rows_by_label = {
                "\n".join(new_labels.get(line, line) for line in label.split("\n")): row
                for row, label in enumerate(source_labels[name])
            }
            target_rows = [row for row, x in enumerate(target_labels[name]) if x in rows_by_label]
            source_rows = [rows_by_label[target_labels[name][row]] for row in target_rows]
            if clears_new_rows:
                target_tensor.zero_()
            target_tensor[target_rows] = source_tensor[source_rows].to(target_tensor.device)
        elif source_tensor.shape == target_tensor.shape:
            target_tensor.copy_(source_tensor)
