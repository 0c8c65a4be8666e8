import pytest
import torch

from grape_cli.data.examples import Example
from grape_cli.inference.prediction import predict_programs
from grape_cli.nn.devices import should_use_bfloat16
from tests.nn.helpers import decode_examples, fit_network, parametrize_architectures


def test_paper_architecture_memorizes_a_few_pairs(shop):
    task, corpus, network = shop.build_untrained(preset="paper", dropout=0)
    settings, pairs = network.settings, shop.pairs[:5]
    assert (settings.reader_blocks, settings.ast_blocks, settings.decoder_blocks) == (6, 5, 5)
    assert settings.grape_iterations == 9
    fit_network(network, corpus.items[:5], 170, 0.002)
    results = predict_programs(task, network, [Example(*pair) for pair in pairs], 3)
    tokenize = task.target_language.tokenize
    assert [tokenize(x[0].program) for x in results] == [tokenize(program) for _, program in pairs]


@parametrize_architectures
def test_decoder_is_causal(shop, overrides):
    _, corpus, network = shop.build_untrained(**overrides)
    example = corpus.items[6]
    expected = decode_examples(network.primary, [example]).choice_log_probs
    for length in range(1, len(example.steps)):
        prefix = example._replace(
            steps=example.steps[:length],
            targets=example.targets[:length],
            copies=example.copies[example.copies[:, 0] < length],
        )
        actual = decode_examples(network.primary, [prefix]).choice_log_probs
        torch.testing.assert_close(actual[:length], expected[:length])


@parametrize_architectures
def test_example_scores_are_independent_of_the_batch(shop, overrides):
    _, corpus, network = shop.build_untrained(**overrides)
    expected = torch.cat(
        [decode_examples(network.primary, [x]).log_probs[: len(x.steps)] for x in corpus.items]
    )
    batched = decode_examples(network.primary, corpus.items).log_probs
    torch.testing.assert_close(batched[: len(expected)], expected)
    assert not batched[len(expected) :].any()


@parametrize_architectures
def test_training_step_stays_on_its_device_without_host_reads(shop, overrides):
    """The meta device has no values, so both a CPU operand and `.item()` raise an error."""
    _, corpus, network = shop.build_untrained(**overrides)
    model = network.primary.to("meta").train()
    model.compute_loss(model.collate_examples(corpus.items)).backward()
    assert {x.grad.device.type for x in model.parameters() if x.grad is not None} == {"meta"}


@parametrize_architectures
def test_bfloat16_loss_is_close_to_float32(shop, overrides, monkeypatch):
    def emulate_bfloat16_lstm(lstm, x, forward=torch.nn.LSTM.forward):
        dtype = torch.bfloat16 if torch.is_autocast_enabled("cpu") else x.dtype
        with torch.autocast("cpu", enabled=False):
            return [forward(lstm, x.float())[0].to(dtype)]

    # Only a CPU with native bfloat16 has a bfloat16 LSTM kernel.
    if not should_use_bfloat16(torch.device("cpu"), "auto"):
        monkeypatch.setattr(torch.nn.LSTM, "forward", emulate_bfloat16_lstm)
    _, corpus, network = shop.build_untrained(**overrides)
    model = network.primary
    batch = model.collate_examples(corpus.items)
    with torch.autocast("cpu", torch.bfloat16):
        loss = model.compute_loss(batch)
    loss.backward()
    assert loss.item() == pytest.approx(model.compute_loss(batch).item(), rel=0.05)
