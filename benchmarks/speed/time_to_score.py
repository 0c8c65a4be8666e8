"""grape against a `transformers` model on ATIS: training time to a score, and search throughput."""

import grape_cli as grape
from benchmarks.speed.seq2seq import Seq2SeqBaseline
from benchmarks.speed.timing import print_measurement, time_call
from grape_cli import metrics
from grape_cli.data.benchmarks import load_benchmark

_TARGET_SCORE, _BEAM_WIDTH, _MIN_GRAPE_EPOCHS, _MAX_EPOCHS = 83, 5, 2, 60
# The baseline is also scored with beam search if its greedy score is this close to the target.
_BEAM_SEARCH_MARGIN = 2


def measure_time_to_score(device: str) -> None:
    """Training to 83 ExeAcc on the dev split of ATIS, then beam-5 search, all in float32."""
    atis = load_benchmark("atis")
    train, dev = atis.splits["train"](), atis.splits["dev"]()
    texts = [example.text for example in dev]

    def score_programs(programs: list[str]) -> float:
        return metrics.score(["exeacc"], programs, dev, atis.language).metrics["exeacc"]

    # The learning rate schedule depends on the budget, so each budget needs a separate run.
    for epoch_count in range(_MIN_GRAPE_EPOCHS, _MAX_EPOCHS):
        settings = {"epochs": epoch_count, "members": 1, "precision": "float32"}
        model = grape.train(dataset="atis", settings=settings, device=device)
        grape_seconds = model.run.read_history()[-1].train_seconds
        score = score_programs([x[0].program for x in model.search(texts, beam=_BEAM_WIDTH)])
        print_measurement(f"grape, {epoch_count} epochs", grape_seconds, "s", f"dev {score:.1f}")
        if score >= _TARGET_SCORE:
            break

    baseline, baseline_seconds = Seq2SeqBaseline(train, device), 0.0
    for name, network in ("grape", model.network), ("transformers", baseline.model):
        print_measurement(f"{name}, parameters", sum(p.numel() for p in network.parameters()), "")
    for epoch_count in range(1, _MAX_EPOCHS + 1):
        baseline_seconds += time_call(baseline.train_epoch)
        score = score_programs(baseline.predict_programs(texts, beam_width=1, batch_size=64))
        if _TARGET_SCORE - _BEAM_SEARCH_MARGIN <= score < _TARGET_SCORE:
            programs = baseline.predict_programs(texts, _BEAM_WIDTH, batch_size=16)
            score = max(score, score_programs(programs))
        name = f"transformers, {epoch_count} epochs"
        print_measurement(name, baseline_seconds, "s", f"dev {score:.1f}")
        if score >= _TARGET_SCORE:
            break
    time_ratio = baseline_seconds / grape_seconds
    print_measurement("Training time, transformers over grape", time_ratio, "x")

    search_seconds = time_call(lambda: model.search(texts, beam=_BEAM_WIDTH), repeat_count=3)
    print_measurement("grape, sentences per second", len(texts) / search_seconds, "")

    def measure_baseline_search(batch_size: int) -> None:
        programs: list[str] = []
        seconds = time_call(
            lambda: programs.extend(baseline.predict_programs(texts, _BEAM_WIDTH, batch_size))
        )
        name = f"transformers in batches of {batch_size}"
        details = f"{seconds / search_seconds:.1f}x, dev {score_programs(programs):.1f}"
        print_measurement(name, len(texts) / seconds, "", details)

    for batch_size in 16, 64:
        measure_baseline_search(batch_size)
