"""The names under which a network's tensors are stored.

To rename an attribute of a module, add a row here. The order of parameters is part of the format
too, because AdamW's state is stored by parameter index.
"""

# Attribute names, at any depth within a member of an ensemble, and their stored names.
_STORED_NAMES = {
    "character_projection": "spelling",
    "child_index_embedding": "places",
    "coverage_weights": "again",
    "cross_attention": "reading",
    "definition_projection": "definition",
    "depthwise": "taps",
    "final_convolution": "last_tree",
    "input_gates": "incoming",
    "item_index_embedding": "items",
    "occurrence_counts": "repeats",
    "position_scales": "emphasis",
    "reconstruction": "reverse",
    "special_actions": "markers",
    "state_gates": "own",
    "step_encoder": "steps",
    "subtoken_positions": "places",
    "transforms": "forms",
    "tree_convolution": "tree",
    "word_decoder": "words",
}
# The attributes of a pretrained encoder are named by its library, and are stored unchanged.
_PRETRAINED_PREFIX = "reader.encoder."


def get_stored_name(attribute_path: str) -> str:
    """Map a key of `Ensemble.state_dict()` to its name in a checkpoint."""
    _, member_index, name = attribute_path.split(".", 2)
    if not name.startswith(_PRETRAINED_PREFIX):
        name = ".".join(_STORED_NAMES.get(attribute, attribute) for attribute in name.split("."))
    return name if member_index == "0" else f"others.{int(member_index) - 1}.{name}"
