"""HearthStone: a playing card to the Python class that implements it (Ling et al., 2016)."""

import re
from functools import partial

from grape_cli.data.benchmarks.base import Benchmark, build_github_files, read_line_pairs
from grape_cli.data.benchmarks.download import DatasetFiles
from grape_cli.data.examples import Example

FILES = DatasetFiles(
    "hearthstone",
    build_github_files(
        "deepmind/card2code",
        "2a38b6192f154c23a6f0f474822f421ea9ab7b51",
        "third_party/hearthstone",
        {
            "train_hs.in": "605b3ee9ca8f3fd1f3618d777f19efa1c77f354379ab218f963d3155b8e35d92",
            "train_hs.out": "e991014bb8fc69af1e2c3e54eb433e668580006aa1da2a66564f73032a68b76c",
            "dev_hs.in": "7a3edbe72f99dc02de7627341fe2b331908074bed8f0fd5348f61565333b8932",
            "dev_hs.out": "4e5bf299ab22b7c5c1ba1a82773e7f45c98c21e2fd5ff0f34a579f910e0e4b5c",
            "test_hs.in": "a55174fae642417820918339d7dcc2721c1bb93279ee73536d0d854171fd0104",
            "test_hs.out": "9664c04463ec88bf8920ffd5ba6eb531b7b7ab5f77d7d1e4ab87c61205d30448",
        },
    ),
)
FIELD_MARKER = re.compile(r"\b((?:NAME|ATK|DEF|COST|DUR|TYPE|PLAYER_CLS|RACE|RARITY)_END)\b")
# In the programs, these fields' values are constants, such as CARD_RARITY.COMMON.
CONSTANT_FIELDS = ("PLAYER_CLS_END", "RACE_END", "RARITY_END")
NULL_VALUES = ("-1", "NIL")
MARKUP = re.compile(r"</?[bi]>|\bNIL\b")
MULTIWORD_KEYWORD = re.compile(r"\b(?:divine shield|spell damage|choose one)\b")


def read_split(split: str) -> list[Example]:
    examples = read_line_pairs(
        FILES.fetch_file(f"{split}_hs.in"), FILES.fetch_file(f"{split}_hs.out")
    )
    # One training card has a line continuation that was flattened to a backslash and a space.
    return [
        example._replace(program=example.program.replace(" \\ ", " ").replace("§", "\n").strip())
        for example in examples
    ]


def preprocess_card(card: str) -> str:
    """Return the card's non-null fields, each before its marker, then its text without markup."""
    *fields, text = FIELD_MARKER.split(card)
    words = []
    for value, marker in zip(fields[::2], fields[1::2], strict=True):
        if value.strip() not in NULL_VALUES:
            words += [value.upper() if marker in CONSTANT_FIELDS else value, marker]
    text = " ".join(MARKUP.sub(" ", text).lower().split())
    words.append(MULTIWORD_KEYWORD.sub(lambda keyword: keyword[0].replace(" ", "_"), text))
    return " ".join(" ".join(words).split())


HEARTHSTONE = Benchmark(
    "python",
    ("exact", "acc+", "sentence-bleu"),
    {split: partial(read_split, split) for split in ("train", "dev", "test")},
    preprocess_card,
)
