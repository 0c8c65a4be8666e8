import ast

import pytest
import torch
from transformers import GPT2Config, GPT2LMHeadModel

from grape_cli import GrammarLogitsProcessor, GrapeError, RuleTokenizer

PYTHON = RuleTokenizer.from_grammar("python")
DEMO = RuleTokenizer.from_grammar("demo")


def generate_rows(tokenizer, prompts, processor=None, extra_id_count=0, **options):
    """Run a random model on left-padded `prompts`, for at most 24 new ids."""
    torch.manual_seed(0)
    special_ids = {
        x: getattr(tokenizer, x) for x in ("bos_token_id", "eos_token_id", "pad_token_id")
    }
    vocab_size = tokenizer.vocab_size + extra_id_count
    config = GPT2Config(vocab_size=vocab_size, n_embd=8, n_layer=1, n_head=1, **special_ids)
    length = max(map(len, prompts))
    input_ids = torch.tensor([[tokenizer.pad_token_id] * (length - len(x)) + x for x in prompts])
    return (
        GPT2LMHeadModel(config)
        .eval()
        .generate(
            input_ids,
            attention_mask=input_ids != tokenizer.pad_token_id,
            logits_processor=[processor or GrammarLogitsProcessor(tokenizer, max_new_tokens=24)],
            max_new_tokens=24,
            **options,
        )
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"do_sample": True, "num_return_sequences": 8, "top_k": 0},
        {"do_sample": True, "min_new_tokens": 24, "temperature": 0.1, "top_p": 0.9},
        {"num_beams": 4, "num_return_sequences": 4},
        {"num_beams": 3, "do_sample": True},
    ],
)
@pytest.mark.parametrize(("tokenizer", "program"), [(PYTHON, "é = 1"), (DEMO, "count customers")])
def test_every_sequence_finishes_and_parses(tokenizer, program, options):
    prompts = [tokenizer.encode(program, add_special_tokens=True)[:length] for length in (1, 3)]
    for row in generate_rows(tokenizer, prompts, **options):
        assert tokenizer.eos_token_id in row
        tokenizer.language.parse(text := tokenizer.decode(row))
        if tokenizer is PYTHON:
            ast.parse(text)


def test_ids_before_bos_are_not_constrained_and_extra_ids_are_masked():
    prompt = [DEMO.vocab_size + 1, 0, 0, DEMO.bos_token_id]
    rows = generate_rows(DEMO, [prompt], extra_id_count=500, do_sample=True, num_return_sequences=4)
    assert rows[:, 4:].max() < DEMO.vocab_size
    assert all(map(DEMO.is_valid_program, rows))


def test_processor_is_reusable_with_another_prompt_length():
    processor = GrammarLogitsProcessor(PYTHON, max_new_tokens=24)
    for length in (9, 1, 10):
        prompt = PYTHON.encode("a = b + c", add_special_tokens=True)[:length]
        (row,) = generate_rows(PYTHON, [prompt], processor, do_sample=True)
        assert row[-1] == PYTHON.eos_token_id


def test_mask_equals_legal_ids_and_leaves_scores_unchanged():
    ids = PYTHON.encode("def f(é):", add_special_tokens=True)
    processor = GrammarLogitsProcessor(PYTHON, allow_fragments=True)
    scores = torch.randn(1, PYTHON.vocab_size)
    for length in range(1, len(ids)):
        masked_scores = processor(torch.tensor([ids[:length]]), scores)
        legal_ids = PYTHON.get_legal_ids(ids[:length])
        assert masked_scores[0].isfinite().nonzero().flatten().tolist() == legal_ids
        assert masked_scores[0, legal_ids].equal(scores[0, legal_ids])


@pytest.mark.parametrize(
    ("prompt", "options", "width", "message"),
    [
        ([DEMO.vocabulary.value_end_id], {}, DEMO.vocab_size, r"ids\[1\] .* not legal"),
        ([], {"max_length": 3}, DEMO.vocab_size, "cannot be completed within max_length=3"),
        ([], {}, 10, "the model has 10 scores"),
    ],
)
def test_invalid_call_raises_grape_error(prompt, options, width, message):
    processor = GrammarLogitsProcessor(DEMO, **options)
    with pytest.raises(GrapeError, match=message):
        processor(torch.tensor([[DEMO.bos_token_id, *prompt]]), torch.zeros(1, width))


def test_generate_may_continue_past_the_length_budget():
    processor = GrammarLogitsProcessor(PYTHON, max_new_tokens=4)
    rows = generate_rows(PYTHON, [[PYTHON.bos_token_id]], processor, num_beams=4, eos_token_id=None)
    assert rows[0, :4].tolist() == PYTHON.encode("", add_special_tokens=True)
    assert set(rows[0, 4:].tolist()) <= {PYTHON.pad_token_id}
