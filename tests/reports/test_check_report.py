from grape_cli.data.failures import Failure
from grape_cli.data.validation import LengthStatistics, SplitReport, ValidationReport
from grape_cli.reports.check_report import serialize_report


def test_json_keys_are_stable():
    split = SplitReport(
        example_count=9,
        parse_errors=[Failure("x", "y", "a")],
        round_trip_errors=[Failure("z", "y", "b")],
        text_length_errors=[Failure("z", "y", "c")],
        empty_text_origins=["d"],
        contradictory_origins=["e"],
        ambiguous_origins=["f"],
        derivation_lengths=LengthStatistics(1, 2, 3, "g"),
        train_overlap={"program": 4},
        unseen_rule_example_count=5,
        has_swapped_columns=True,
    )
    expected_split = {
        "examples": 9,
        "unparsed": ["a"],
        "not_round_trip": ["b"],
        "too_long": ["c"],
        "empty_text": ["d"],
        "contradictory": ["e"],
        "ambiguous": ["f"],
        "words": None,
        "steps": {"median": 1, "p99": 2, "longest": 3, "where": "g"},
        "overlap": {"program": 4},
        "unseen_rules": 5,
        "swapped": True,
        "copying": None,
    }
    assert serialize_report(ValidationReport(9, 3, {"test": split}, 6, ["h"])) == {
        "examples": 9,
        "failed": 3,
        "causes": [{"cause": "y", "count": 3, "first": "x"}],
        "splits": {"test": expected_split},
        "rules": 6,
        "unused_rules": ["h"],
        "suggestions": [],
    }
