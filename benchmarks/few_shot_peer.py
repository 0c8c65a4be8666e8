"""Fine-tune a pretrained sequence model on a few pairs, as a user without grape would.

python -m benchmarks.few_shot_peer TRAIN TEST PREDICTIONS.jsonl --seconds 170

The predictions have the fields of `grape evaluate --predictions`, for the same scorer.
"""

import argparse
import json
import random
import time
from itertools import batched
from pathlib import Path

import torch
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from grape_cli.data.readers.pairs import read_pairs

BATCH_SIZE, PREDICTION_BATCH_SIZE, LEARNING_RATE = 4, 50, 1e-3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "train", "test", "predictions":
        parser.add_argument(name, type=Path)
    parser.add_argument("--model", default="google/flan-t5-small")
    parser.add_argument("--seconds", type=float, required=True, help="CPU time for training.")
    arguments, rng = parser.parse_args(), random.Random(0)
    torch.manual_seed(0)
    train, test = list(read_pairs(arguments.train)), list(read_pairs(arguments.test))
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    model = AutoModelForSeq2SeqLM.from_pretrained(arguments.model)
    # T5 has no token for characters such as `<`. Its embedding table has spare rows for them.
    characters = sorted({character for example in train for character in example.program})
    tokenizer.add_tokens([x for x in characters if tokenizer.unk_token_id in tokenizer.encode(x)])
    optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE, fused=True)

    start_time, step_count, max_length = time.process_time(), 0, 0
    model.train()
    while (progress := (time.process_time() - start_time) / arguments.seconds) < 1:
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(1, 2 * (1 - progress))
        examples = rng.sample(train, BATCH_SIZE)
        texts, programs = [x.text for x in examples], [x.program for x in examples]
        batch = tokenizer(texts, text_target=programs, padding=True, return_tensors="pt")
        batch["labels"][batch["labels"] == tokenizer.pad_token_id] = -100
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        step_count, max_length = step_count + 1, max(max_length, batch["labels"].shape[1])

    model.eval()
    rows = []
    for examples in batched(sorted(test, key=lambda x: len(x.text)), PREDICTION_BATCH_SIZE):
        batch = tokenizer([x.text for x in examples], padding=True, return_tensors="pt")
        output_ids = model.generate(**batch, max_new_tokens=max_length * 5 // 4)
        programs = tokenizer.batch_decode(output_ids, skip_special_tokens=True)
        rows += [
            {"text": example.text, "gold": example.program, "prediction": program}
            for example, program in zip(examples, programs, strict=True)
        ]
    arguments.predictions.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    print(f"{step_count} steps")


if __name__ == "__main__":
    main()
