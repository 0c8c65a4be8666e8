import subprocess
import sys

import pytest

from grape_cli.core.errors import GrapeError
from grape_cli.languages import load_language, restore_language


@pytest.mark.parametrize("kind", ["generic", "python", "java"])
def test_restored_language_has_requested_kind(kind):
    assert restore_language(kind, load_language("demo").grammar).kind == kind


def test_invalid_arguments_raise_grape_error():
    with pytest.raises(GrapeError, match="Did you mean 'python'"):
        load_language("pyton")
    with pytest.raises(GrapeError, match="--format lark applies only to grammar files"):
        load_language("python", format="lark")
    with pytest.raises(GrapeError, match="unknown language 'cobol'"):
        restore_language("cobol", load_language("demo").grammar)


@pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy imports require Python 3.15")
@pytest.mark.parametrize(
    ("name", "unused_modules"),
    [
        ("demo", {"numpy", "torch", "grape_cli.languages.python", "grape_cli.languages.java"}),
        ("python", {"numpy", "torch", "lark", "grape_cli.languages.java"}),
    ],
)
def test_load_language_imports_no_unused_modules(name, unused_modules):
    script = f"import sys, grape_cli; grape_cli.load_language({name!r}); print(*sys.modules)"
    imported_modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not unused_modules & set(imported_modules)
