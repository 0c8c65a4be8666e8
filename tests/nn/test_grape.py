import random

import pytest
import torch
import torch.nn.functional as F

from grape_cli.features.stems import build_stem_ids, get_word_stems
from grape_cli.grammar.graph import RelationGraph
from grape_cli.grammar.rules import Grammar, Rule, quote_literal
from grape_cli.languages import load_language
from grape_cli.nn.grape import RHS_POSITION_COUNT, Grape, StemEmbedding


def build_random_graph(seed, merge_by_symbol=False):
    rng = random.Random(seed)
    symbols = [*"abcde", '"+"', '"x"', "NAME"]
    rules = (
        Rule(rng.choice("abcde"), tuple(rng.choices(symbols, k=rng.choice([0, 1, 2, 3, 18]))))
        for _ in range(rng.randint(1, 14))
    )
    return RelationGraph(Grammar("a", tuple(dict.fromkeys(rules))), merge_by_symbol)


def compute_reference_gating(layer, x, context):
    """Each head takes a softmax over two scores."""

    def project_heads(inputs, linear, projection_count):
        weights = linear.weight.chunk(projection_count)
        return [(inputs @ weight.T).view(len(x), layer.head_count, -1) for weight in weights]

    query, key, value = project_heads(x, layer.own, 3)
    context_key, context_value = project_heads(context, layer.other, 2)
    scores = torch.stack([(query * key).sum(2), (query * context_key).sum(2)], 2)
    weights = (scores / query.shape[2] ** 0.5).softmax(2)
    return layer.output((weights[..., :1] * value + weights[..., 1:] * context_value).flatten(1))


def compute_reference_vectors(layer, graph, beta):
    """Section 2.2 of the paper, with padded definitions and a dense adjacency matrix."""
    symbol_vectors = dict(
        zip(layer.definitions.labels, layer.definitions.symbols.weight, strict=True)
    )

    def embed_definition(rule):
        padded = [torch.zeros(layer.embedding_dim) for _ in range(1 + RHS_POSITION_COUNT)]
        for index, symbol in enumerate((rule.lhs, *rule.rhs)):
            position = min(index, RHS_POSITION_COUNT)
            padded[position] = padded[position] + symbol_vectors[symbol]
        return torch.cat(padded) @ layer.definitions.places.flatten(0, 1)

    nodes = [
        [graph.grammar.rules[index] for index in rule_ids] for rule_ids in graph.rule_ids_by_node
    ]
    definitions = torch.stack([torch.stack([*map(embed_definition, x)]).mean(0) for x in nodes])
    edges = torch.tensor(
        [[any(child[0].lhs in rule.rhs for rule in parent) for child in nodes] for parent in nodes]
    ).float()
    adjacency = edges + beta * edges.T
    degree_products = adjacency.sum(1, keepdim=True) * adjacency.sum(0, keepdim=True)
    adjacency = (adjacency / degree_products.sqrt()).nan_to_num()
    x, definition_gate, neighbour_gate = (
        layer.ids.weight,
        layer.definition_gate,
        layer.neighbour_gate,
    )
    for _ in range(layer.iterations):
        if layer.residual:
            gated = compute_reference_gating(definition_gate, layer.norms[0](x), definitions)
            x = layer.linear(x + gated)
            x = x + compute_reference_gating(neighbour_gate, layer.norms[1](x), adjacency @ x)
        else:
            x = compute_reference_gating(definition_gate, x, definitions)
            x = compute_reference_gating(neighbour_gate, x, adjacency @ x)
    return x


@pytest.mark.parametrize("residual", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_values_and_gradients_match_the_papers_equations(seed, residual, monkeypatch):
    monkeypatch.setattr("grape_cli.nn.grape._CPU_BLOCK_SIZE", 2 + 2 * seed)
    torch.manual_seed(seed)
    graph, beta = build_random_graph(seed, merge_by_symbol=seed % 4 == 3), 0.5 + seed
    layer = Grape(graph, 8, 1 + seed % 3, beta, heads=2, residual=residual)
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter, std=0.3)  # Some are initialized to zero.
    actual, expected = layer(), compute_reference_vectors(layer, graph, beta)
    torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-4)
    output_gradient = torch.randn_like(actual)
    gradients = (
        torch.autograd.grad(x, list(layer.parameters()), output_gradient)
        for x in (actual, expected)
    )
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_call_with_ids_matches_an_embedding_lookup():
    layer = Grape(build_random_graph(0), 8, heads=2)
    ids = torch.tensor([[0, 2], [1, 0]])
    assert torch.equal(layer(ids), F.embedding(ids, layer()))


def test_saved_tensors_are_linear_in_the_rule_count():
    rules = [Rule("e", ("e", f'"{n}"', "e")) for n in range(20_000)]
    graph = RelationGraph(Grammar("e", tuple(rules)))
    assert graph.edge_count == 20_000**2
    layer = Grape(graph, 8, heads=2)
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda x: sizes.append(x.numel()) or x, lambda x: x
    ):
        assert layer().isfinite().all()
    assert max(sizes) <= 20_000 * 32


@pytest.mark.parametrize("disabled_gate", ["definitions", "neighbours"])
def test_disabled_gate_receives_no_gradient(disabled_gate):
    layer = Grape(build_random_graph(0), 8, heads=2, **{disabled_gate: False})
    layer().square().sum().backward()
    gates = {"definitions": layer.definition_gate, "neighbours": layer.neighbour_gate}
    assert [name for name, x in gates.items() if x.output.weight.grad is None] == [disabled_gate]


def test_word_is_nearest_to_the_rule_that_shares_its_stems():
    literals = ["day_return", "arrival_time", "airline", "airport", "stops", "("]
    grammar = Grammar("a", tuple(Rule("a", (quote_literal(x), "a")) for x in literals))
    torch.manual_seed(0)
    layer, stem_ids = StemEmbedding(RelationGraph(grammar), 128), build_stem_ids(grammar)
    words = ["Returning", "arriv", "airlin", "airports", "stopover", "other"]
    word_vectors = layer.embed_words(
        torch.tensor([[stem_ids.get(stem, 0) for stem in get_word_stems(word)] for word in words])
    )
    nearest_rules = F.cosine_similarity(word_vectors[:5, None], layer()[None], 2).argmax(1)
    assert nearest_rules.tolist() == [0, 1, 2, 3, 4]
    assert not word_vectors[5].any() and not layer()[5].any()


def test_state_dict_keys_stay_loadable_from_users_checkpoints():
    layer = Grape(RelationGraph(load_language("demo").grammar), 8, heads=2, spelling=True)
    gate_keys = [
        f"{x}_gate.{y}.weight"
        for x in ("definition", "neighbour")
        for y in ("own", "other", "output")
    ]
    norm_keys = [f"{x}.{y}" for x in ("norms.0", "norms.1", "linear") for y in ("weight", "bias")]
    table_keys = ["ids.weight", "definitions.places", "definitions.symbols.weight"]
    assert list(layer.state_dict()) == [
        *table_keys,
        *gate_keys,
        *norm_keys,
        "spelling.table.weight",
    ]
