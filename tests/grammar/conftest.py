import pytest


@pytest.fixture
def write_grammar(tmp_path):
    def write_file(text, name="grammar.txt"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path

    return write_file
