import torch

from grape_cli.data.examples import Example
from tests.nn.helpers import fit_network


def test_reconstruction_prefers_the_program_that_covers_the_text(shop):
    task, corpus, network = shop.build_untrained(reverse=0.5)
    fit_network(network, corpus.items, 120, 0.01)
    programs = 'buy 6 x "nuts", 2 x "plums"', 'buy 6 x "nuts"'
    examples = task.encode_examples([Example("get 6 nuts and 2 plums", x) for x in programs]).items
    model, tables = network.primary, network.primary.compute_tables()
    complete_score, partial_score = model.score_reconstruction(
        model.collate_examples(examples), tables
    )
    assert 0 > complete_score > partial_score + 2
    (unbatched_score,) = model.score_reconstruction(model.collate_examples(examples[1:]), tables)
    torch.testing.assert_close(unbatched_score, partial_score)
