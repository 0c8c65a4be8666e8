"""Grape as the embedding layer of another model: a GRU that predicts a derivation's next rule."""

import random

import torch
from torch import nn

import grape_cli as grape

language = grape.load_language("python")
graph = grape.RelationGraph(language.grammar)

random.seed(0)
torch.manual_seed(0)
statements = ["x = f(a, 1)", "return a + b", "for i in xs: print(i)", "if a < b: a = b", "del a[0]"]
programs = [f"def f():\n    {first}\n    {second}" for first in statements for second in statements]
derivations = [torch.tensor(language.rule_ids(program)) for program in programs]


class NextRuleModel(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.embedding = grape.Grape(graph, width)  # Replaces nn.Embedding(len(graph), width).
        self.gru = nn.GRU(width, width, batch_first=True)
        self.output = nn.Linear(width, len(graph))

    def forward(self, rule_ids: torch.Tensor) -> torch.Tensor:
        return self.output(self.gru(self.embedding(rule_ids))[0])


model = NextRuleModel(width=32)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for step in range(61):
    sequences = random.sample(derivations, 8)
    batch = nn.utils.rnn.pad_sequence(sequences, batch_first=True, padding_value=-1)
    logits = model(batch[:, :-1].clamp(min=0))
    loss = nn.functional.cross_entropy(logits.mT, batch[:, 1:], ignore_index=-1)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 20 == 0:
        print(f"step {step}: loss {loss.item():.2f}")
