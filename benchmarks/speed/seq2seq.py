"""A conventional baseline: a `transformers` encoder-decoder of grape's size, trained from scratch.

It has the standard optimizations: length-bucketed batches, a fused optimizer, and an exponential
moving average of the weights, which gives every epoch the benefit of a decayed learning rate.
"""

from collections.abc import Sequence
from itertools import batched
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from transformers import BartConfig, BartForConditionalGeneration

from grape_cli.data.examples import Example
from grape_cli.features.batching import build_epoch_batches

_START_ID, _PAD_ID, _END_ID, _UNKNOWN_ID = range(4)
_IGNORED_LABEL = -100
_LEARNING_RATE, _WARMUP_STEP_COUNT, _BATCH_SIZE, _MAX_OUTPUT_LENGTH = 1e-3, 200, 32, 200


class Seq2SeqBaseline:
    def __init__(self, train: Sequence[Example], device: str) -> None:
        torch.manual_seed(0)
        words = sorted({word for x in train for word in f"{x.text} {x.program}".split()})
        self.words, self.device, self.epoch_index = ["", "", "", "?", *words], device, 0
        self.word_ids = {word: index for index, word in enumerate(words, _UNKNOWN_ID + 1)}
        self.pairs = [(self._encode_text(x.text), self._encode_text(x.program)) for x in train]
        config = BartConfig(
            vocab_size=len(self.words),
            d_model=160,
            encoder_layers=3,
            decoder_layers=3,
            encoder_attention_heads=4,
            decoder_attention_heads=4,
            encoder_ffn_dim=512,
            decoder_ffn_dim=512,
            max_position_embeddings=2 * _MAX_OUTPUT_LENGTH,
            decoder_start_token_id=_START_ID,
            init_std=0.04,
        )
        self.model: torch.nn.Module = BartForConditionalGeneration(config)
        self.model.to(device)
        self.ema = AveragedModel(self.model, multi_avg_fn=get_ema_multi_avg_fn(0.99)).eval()
        self.optimizer = torch.optim.AdamW(
            self.model.parameters(), _LEARNING_RATE, (0.9, 0.98), fused=True
        )
        self.scheduler = torch.optim.lr_scheduler.LinearLR(
            self.optimizer, 0.01, 1, _WARMUP_STEP_COUNT
        )

    def _encode_text(self, text: str) -> torch.Tensor:
        return torch.tensor([*(self.word_ids.get(x, _UNKNOWN_ID) for x in text.split()), _END_ID])

    def _pad_sequences(self, sequences: Sequence[torch.Tensor], value: int) -> torch.Tensor:
        return pad_sequence(list(sequences), batch_first=True, padding_value=value).to(self.device)

    def train_epoch(self) -> None:
        lengths = np.array([(len(text), len(program)) for text, program in self.pairs])
        rng = np.random.default_rng(self.epoch_index)
        for indices in build_epoch_batches(lengths, _BATCH_SIZE, 8192, 0.1, "longest", rng):
            texts, programs = zip(*(self.pairs[index] for index in indices), strict=True)
            input_ids = self._pad_sequences(texts, _PAD_ID)
            labels = self._pad_sequences(programs, _IGNORED_LABEL)
            self.model(input_ids, input_ids != _PAD_ID, labels=labels).loss.backward()
            torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0, foreach=True)
            self.optimizer.step()
            self.optimizer.zero_grad()
            self.scheduler.step()
            self.ema.update_parameters(self.model)
        self.epoch_index += 1

    def predict_programs(self, texts: Sequence[str], beam_width: int, batch_size: int) -> list[str]:
        order = sorted(range(len(texts)), key=lambda index: len(texts[index].split()))
        options: dict[str, Any] = {"num_beams": beam_width, "max_length": _MAX_OUTPUT_LENGTH}
        options |= {"length_penalty": 0.0} if beam_width > 1 else {}
        ema_model: Any = self.ema.module
        programs = [""] * len(texts)
        for indices in batched(order, batch_size):
            input_ids = self._pad_sequences([self._encode_text(texts[x]) for x in indices], _PAD_ID)
            outputs = ema_model.generate(input_ids, attention_mask=input_ids != _PAD_ID, **options)
            for index, output_ids in zip(indices, outputs.tolist(), strict=True):
                programs[index] = " ".join(self.words[x] for x in output_ids if x > _END_ID)
        return programs
