from grape_cli.data.benchmarks import load_benchmark


def test_demo_programs_parse_and_texts_are_unique_across_splits():
    demo = load_benchmark("demo")
    examples = [example for load_split in demo.splits.values() for example in load_split()]
    assert len({example.text for example in examples}) == len(examples) == 4600
    assert all(demo.language.parse(example.program) for example in examples[::10])
