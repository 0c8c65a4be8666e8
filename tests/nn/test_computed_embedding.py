import copy
import io

import pytest
import torch
import torch.nn.functional as F
import transformers
from torch import nn

from grape_cli import Grape, RelationGraph, load_language

GRAPH = RelationGraph(load_language("demo").grammar)
IDS = torch.randint(len(GRAPH), (2, 6), generator=torch.Generator().manual_seed(0))
DECODER_SIZES = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
DECODER_SIZES |= {"num_key_value_heads": 2, "intermediate_size": 8, "head_dim": 4}
HOST_OPTIONS = {
    "GPT2LMHeadModel": {"n_embd": 8, "n_layer": 1, "n_head": 2, "n_positions": 16},
    "T5ForConditionalGeneration": {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1}
    | {"num_heads": 2, "decoder_start_token_id": 0},
    # Its output layer is not tied.
    "LlamaForCausalLM": DECODER_SIZES,
    # It multiplies its input vectors by a factor.
    "GemmaForCausalLM": DECODER_SIZES,
}


def build_layer(**options):
    torch.manual_seed(0)
    return Grape(GRAPH, 8, heads=2, **options)


def build_host(name="GPT2LMHeadModel", **layer_options):
    model_class = getattr(transformers, name)
    options = {"vocab_size": len(GRAPH), "bos_token_id": 0, "eos_token_id": 1} | HOST_OPTIONS[name]
    layer, model = build_layer(**layer_options), model_class(model_class.config_class(**options))
    model.set_input_embeddings(layer)
    model.tie_weights()
    return model, layer


def record_passes(layer):
    passes = []
    layer.definitions.register_forward_hook(lambda *_: passes.append(1))
    return passes


def train_steps(model, step_count=2):
    optimizer = torch.optim.AdamW(model.train().parameters(), 0.01, fused=True)
    for _ in range(step_count):
        model(input_ids=IDS, labels=IDS).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.eval()


def compute_logits(model):
    return model.eval()(input_ids=IDS, labels=IDS).logits


def compute_gradients(loss, layer):
    return torch.autograd.grad(loss, list(layer.parameters()))


@pytest.mark.parametrize("name", HOST_OPTIONS)
def test_host_runs_one_pass_per_step_and_reloads_as_a_plain_model(name, tmp_path):
    model, layer = build_host(name, dropout=0.1)
    train_steps(model, 1)
    passes = record_passes(layer)
    train_steps(model, 3)
    assert len(passes) == 3
    model.train().save_pretrained(tmp_path)
    loaded = type(model).from_pretrained(tmp_path)
    assert not isinstance(loaded.get_input_embeddings(), Grape)
    torch.testing.assert_close(compute_logits(loaded), compute_logits(model))


def test_tied_output_layer_backpropagates_into_the_network():
    model, layer = build_host()
    assert model.lm_head.weight is layer.weight
    table = layer()
    states = model.eval().transformer(inputs_embeds=table[IDS]).last_hidden_state
    expected = compute_gradients((states @ table.T).square().sum(), layer)
    actual = compute_gradients(compute_logits(model).square().sum(), layer)
    torch.testing.assert_close(actual, expected)


def test_weight_is_differentiable_outside_a_host_and_losses_can_share_a_pass():
    layer = build_layer()
    expected = compute_gradients(layer().square().sum() + layer()[IDS].sum(), layer)
    for loss in [(layer.weight @ layer.weight.T).trace(), layer(IDS).sum()]:
        loss.backward()
    torch.testing.assert_close([x.grad for x in layer.parameters()], expected)


@pytest.mark.parametrize("get_target", [lambda x: x, lambda x: x.weight])
def test_frozen_layer_runs_no_pass(get_target):
    model, layer = build_host(dropout=0.1)
    get_target(layer).requires_grad_(False)
    before, passes = layer(), record_passes(layer)
    train_steps(model)
    model.generate(IDS, max_new_tokens=3)
    assert not passes and not layer.weight.requires_grad
    assert torch.equal(layer(), before)


def test_cached_table_follows_updates_through_data():
    layer = build_layer()
    with torch.inference_mode():
        before = layer(IDS)
    layer.linear.weight.data.mul_(2)
    with torch.no_grad():
        assert not torch.allclose(layer(IDS), before)
        assert torch.equal(layer(IDS), layer()[IDS])


def test_edits_of_weight_last_and_training_continues_from_them():
    layer = build_layer()
    expected = layer().detach()
    layer.weight.data[3] = expected[3] = 7
    torch.testing.assert_close(layer(), expected)
    layer(IDS).sum().backward()
    assert layer.linear.weight.grad.any()
    layer.weight = nn.Parameter(-expected)
    torch.testing.assert_close(layer.weight.detach(), -expected)


@pytest.mark.parametrize("added_count", [0, 3, -1])
def test_resize_keeps_the_rows_and_the_network(added_count):
    model, layer = build_host()
    row_count, before = len(GRAPH) + added_count, layer().detach()
    assert model.resize_token_embeddings(row_count) is layer
    assert layer.weight.shape == (row_count, 8) and model.lm_head.weight is layer.weight
    torch.testing.assert_close(layer()[: len(GRAPH)], before[:row_count])
    ids = torch.tensor([[0, row_count - 1]])
    model(ids, labels=ids).loss.backward()
    assert layer.linear.weight.grad.any() and layer.offsets.grad[-1].any()


def test_scale_follows_the_host_unless_it_is_given():
    assert build_host()[1].weight.std().item() == pytest.approx(0.02, rel=0.2)
    assert build_host(std=0.5)[1].weight.std().item() == pytest.approx(0.5)


def test_trainer_resumes_to_the_same_weights(tmp_path):
    def train(checkpoint):
        model, layer = build_host()
        arguments = transformers.TrainingArguments(
            tmp_path, max_steps=4, save_steps=2, learning_rate=0.01, use_cpu=True, disable_tqdm=True
        )
        dataset = [{"input_ids": ids, "labels": ids} for ids in IDS]
        transformers.Trainer(model, arguments, train_dataset=dataset).train(checkpoint)
        return layer()

    expected = train(None)
    assert not torch.allclose(expected, build_host()[1]())
    torch.testing.assert_close(train(str(tmp_path / "checkpoint-2")), expected)


def test_autocast_and_conversion_to_bfloat16():
    model, layer = build_host()
    expected = compute_logits(model)
    with torch.autocast("cpu"):
        assert layer(IDS).dtype == torch.float32
        logits = compute_logits(model)
    assert all(x.isfinite().all() for x in compute_gradients(logits.sum(), layer))
    for actual in logits, compute_logits(model.bfloat16()):
        torch.testing.assert_close(actual, expected.bfloat16(), atol=0.02, rtol=0)


def test_compiled_tied_model_has_the_same_gradients():
    layer = build_layer(iterations=1)
    model = nn.Sequential(layer, nn.Linear(8, len(GRAPH)))
    model[1].weight = layer.weight
    compiled = torch.compile(model, backend="eager", fullgraph=True)
    gradients = [compute_gradients(x(IDS).mean(), layer) for x in (compiled, model)]
    torch.testing.assert_close(*gradients)


def test_copies_are_independent_and_stay_tied():
    model, layer = build_host()
    expected = compute_logits(model)
    torch.save(model, buffer := io.BytesIO())
    copies = copy.deepcopy(model), torch.load(io.BytesIO(buffer.getvalue()), weights_only=False)
    layer.reset_parameters()
    assert not torch.allclose(compute_logits(model), expected)
    for model_copy in copies:
        assert model_copy.lm_head.weight is model_copy.get_input_embeddings().weight
        torch.testing.assert_close(compute_logits(model_copy), expected)


def test_padding_row_is_zero_and_gets_no_gradient():
    layer = build_layer(padding_idx=0)
    vectors = layer(torch.tensor([0]))
    assert not vectors.any() and not layer.weight[0].any()
    assert not any(x.any() for x in compute_gradients(F.softplus(vectors).sum(), layer))


def test_layer_from_the_meta_device_can_be_initialized_or_loaded():
    expected = build_layer(spelling=True, std=0.1)
    with torch.device("meta"):
        initialized, loaded = (build_layer(spelling=True, std=0.1) for _ in range(2))
    assert initialized.weight.is_meta and initialized.weight.shape == (len(GRAPH), 8)
    torch.manual_seed(0)
    initialized.to_empty(device="cpu").reset_parameters()
    loaded.load_state_dict(expected.state_dict(), assign=True)
    for layer in initialized, loaded:
        torch.testing.assert_close(layer.weight.detach(), expected())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"width": 50}, r"width \(50\).*heads \(4\)"),
        ({"padding_idx": 999}, "padding_idx is 999"),
        ({"std": 0}, "std must be positive"),
    ],
)
def test_invalid_argument_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        Grape(GRAPH, **options)
