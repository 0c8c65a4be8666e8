"""The grammars and examples of a checkout of antlr/grammars-v4, and ANTLR's trees for them."""

import hashlib
import json
import random
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

JAVA_COMMAND = ("java", "-Xmx2g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")
MAX_EXAMPLE_BYTES = 20_000
# These files hold the expected output of an example.
OUTPUT_SUFFIXES = (".tree", ".errors", ".md")


class Suite(NamedTuple):
    name: str
    grammar_path: Path
    lexer_path: Path | None
    start: str
    example_paths: list[Path]

    @property
    def split(self) -> str:
        """Variants of a language have the same first directory, and so the same split."""
        family = self.name.removeprefix("sql/").split("/")[0]
        return "dev" if hashlib.sha256(family.encode()).digest()[0] % 2 else "held-out"


def read_example(path: Path) -> str:
    return path.read_bytes().decode()


def _is_example(path: Path) -> bool:
    if not path.is_file() or path.suffix in OUTPUT_SUFFIXES:
        return False
    try:
        return path.stat().st_size <= MAX_EXAMPLE_BYTES and bool(read_example(path))
    except UnicodeDecodeError:
        return False


def find_suites(root: Path, example_count: int) -> Iterator[Suite]:
    """Yield each grammar whose `pom.xml` names a start rule, with a seeded sample of examples."""
    for pom_path in sorted(root.rglob("pom.xml")):
        directory = pom_path.parent
        fields = dict(re.findall(r"<(\w+)>([^<]*)</", pom_path.read_text(errors="replace"))[::-1])
        paths = [directory / f"{fields.get('grammarName')}{x}.g4" for x in ("Parser", "")]
        grammar_path = next(filter(Path.is_file, paths), None)
        example_directory = directory / fields.get("exampleFiles", "examples")
        examples = list(filter(_is_example, sorted(example_directory.rglob("*"))))
        if grammar_path and examples and "entryPoint" in fields:
            text = grammar_path.read_text(errors="replace")
            vocabulary = re.search(r"tokenVocab\s*=\s*'?(\w+)", text)
            yield Suite(
                directory.relative_to(root).as_posix(),
                grammar_path,
                directory / f"{vocabulary[1]}.g4" if vocabulary else None,
                fields["entryPoint"],
                random.Random(0).sample(examples, min(example_count, len(examples))),
            )


def run_interpreter(jar_path: Path, suites: list[Suite], cache_directory: Path) -> list[list[Any]]:
    """Return the output of `AntlrInterpreter.java` for each suite."""
    requests = [
        "\t".join(map(str, [x.grammar_path, x.lexer_path or "", x.start, *x.example_paths]))
        for x in suites
    ]
    paths = {x: cache_directory / hashlib.sha256(x.encode()).hexdigest() for x in requests}
    if missing := [request for request, path in paths.items() if not path.exists()]:
        source_path = Path(__file__).with_name("AntlrInterpreter.java")
        output = subprocess.run(
            [*JAVA_COMMAND, "-cp", str(jar_path), str(source_path)],
            input="\n".join(missing),
            capture_output=True,
            text=True,
            check=True,
        ).stdout
        cache_directory.mkdir(parents=True, exist_ok=True)
        for request, line in zip(missing, output.splitlines(), strict=True):
            paths[request].write_text(line)
    return [json.loads(paths[request].read_text()) for request in requests]
