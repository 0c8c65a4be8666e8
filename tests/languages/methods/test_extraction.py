import os
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grape_cli.core import cache
from grape_cli.core.errors import GrapeError
from grape_cli.languages import load_language
from grape_cli.languages.methods.arrays import EDGE_KINDS, Method, build_edges
from grape_cli.languages.methods.extraction import _MethodExtractor, extract_methods, read_methods
from grape_cli.languages.methods.grammar import build_naming_grammar, list_node_types

JAVA, PYTHON = load_language("java"), load_language("python")

# NAME marks every occurrence that renaming the method would change; `size` is also a variable.
TEMPLATES = {
    JAVA: """class A extends B {
        /** NAME counts. */
        @Trace("NAME") int NAME(int size) {
            // NAME again
            log("in\\nA.NAME()", this::NAME, new B() { int NAME() { return 0; } });
            return size + NAME(1) + super.NAME(/* NAME */ 2) + inner.<T>NAME(this.size);
        }
    }""",
    PYTHON: '''class A(B):
        @NAME.setter
        def NAME(self, size):
            """NAME counts."""
            from other import NAME as alias  # NAME again
            log(f"in {size}\\nA.NAME()", "NAME", A.NAME, size=1)
            return size + self.NAME(1) + super().NAME(2)
    ''',
}


def format_method(methods, language, index=0):
    """Format a method as nested text, such as `Return(Name:x)`."""
    method, types = methods[index], list_node_types(language)

    def format_node(node):
        text = methods.strings[method.texts[node]]
        children = " ".join(map(format_node, np.flatnonzero(method.parents == node)))
        label = types[method.types[node]] + (f":{text}" if text else "")
        return f"{label}({children})" if children else label

    return format_node(0)


def extract_from_source(source, language, max_nodes=200):
    return extract_methods(source, "A", language, max_nodes)


def build_model_input(language, name):
    methods = extract_from_source(TEMPLATES[language].replace("NAME", name), language)
    method = methods[0]
    assert method.name == name
    texts = [methods.strings[text] for text in method.texts]
    return method.types.tolist(), method.parents.tolist(), texts, build_edges(method).tolist()


@pytest.mark.parametrize("language", TEMPLATES, ids=lambda language: language.kind)
@settings(max_examples=15)
@given(
    name=st.sampled_from(["size", "größe"])
    | st.from_regex(r"\Aget[A-Z_]\w{0,5}\Z", alphabet="getAZ_9")
)
def test_model_input_is_independent_of_method_name(language, name):
    renamed = build_model_input(language, name)
    assert renamed == build_model_input(language, "secret")
    assert not any("secret" in text for text in renamed[2])


def test_extracts_java_method_tree():
    source = """abstract class A {
        A() { }
        abstract void none();
        @Override public int twice(int n) {
            if (n > 0) { return (twice(-n)); } out.add("n", A::new);
        }
    }"""
    methods = extract_from_source(source, JAVA)
    assert [(method.name, method.origin) for method in methods] == [("twice", "A:4")]
    assert format_method(methods, JAVA) == (
        "method_declaration(marker_annotation(identifier:Override) modifier:public "
        "integral_type:int method_name:<mask> formal_parameter(integral_type:int identifier:n) "
        "if_statement(binary_expression:>(identifier:n decimal_integer_literal:0) "
        "return_statement(method_invocation(method_name:<mask> unary_expression:-(identifier:n)))) "
        'method_invocation(identifier:out method_name:add string_literal:"n" '
        "method_reference(identifier:A method_name:new)))"
    )


def test_extracts_python_function_tree():
    source = (
        "class A:\n"
        "    def __init__(self): self.n = 1\n"
        "    def stub(self): ...\n"
        "@cached\n"
        "def fact(n) -> int:\n"
        "    'Multiplies.'\n"
        "    return n * fact(n.less, by=None)\n"
    )
    methods = extract_from_source(source, PYTHON)
    assert [(method.name, method.origin) for method in methods] == [("fact", "A:5")]
    assert format_method(methods, PYTHON) == (
        "FunctionDef:<mask>(arg:n Name:cached Name:int Return(BinOp:Mult(Name:n "
        "Call(Name:<mask> Attribute:less(Name:n) keyword:by(constant:None)))))"
    )


def test_python_variable_shadows_method_name_only_in_its_scope():
    assert format_method(extract_from_source("def f():\n f = 1", PYTHON), PYTHON).endswith(
        "(Name:f constant:1))"
    )
    assert "Name:f" not in format_method(
        extract_from_source("def f():\n g(lambda f: 0, f())", PYTHON), PYTHON
    )


@pytest.mark.skipif(sys.version_info < (3, 15), reason="requires Python 3.15")
@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("import a", "Import(alias:a)"),
        ("from .a import b", "ImportFrom:a(alias:b)"),
        ("{a: b for a in c}", "DictComp(Name:a Name:b comprehension(Name:a Name:c))"),
        ("{**a for a in c}", "DictComp(Name:a comprehension(Name:a Name:c))"),
        ("f'{a:>{b}}'", "JoinedStr(Name:a JoinedStr(constant:'>' Name:b))"),
        ("t'{f(a)}'", "TemplateStr(Call(Name:<mask> Name:a))"),
    ],
)
def test_version_dependent_python_fields_add_no_nodes_or_text(statement, expected):
    methods = extract_from_source(f"def f(): {statement}", PYTHON)
    assert format_method(methods, PYTHON) == f"FunctionDef:<mask>({expected})"


def test_python_constructors_become_symbols():
    labels = build_naming_grammar(PYTHON).labels
    assert {"expr -> Call", "Call -> expr expr* keyword*"} <= set(labels)
    assert len(labels) == len(set(labels))
    with pytest.raises(GrapeError, match="java or --grammar python"):
        build_naming_grammar(SimpleNamespace(kind="generic"))


def test_max_nodes_truncates_and_counts_methods():
    source = "class A { void a() { } int b() { return " + "1 + " * 20000 + "1; } }"
    methods = extract_from_source(source, JAVA, max_nodes=3)
    assert (methods.node_counts.tolist(), methods.truncated_count, methods[:1].truncated_count) == (
        [3, 3],
        1,
        0,
    )
    assert methods[[1, 0]].names == ["b", "a"]
    assert (
        format_method(methods, JAVA, -1)
        == "method_declaration(integral_type:int method_name:<mask>)"
    )


def test_build_edges_returns_each_edge_kind():
    # 0(1:x 2(3:y 4:x))
    method = Method("f", "", np.zeros(5), np.array([-1, 0, 0, 2, 2]), np.array([0, 7, 0, 8, 7]))
    edges_by_kind = {kind: [] for kind in EDGE_KINDS}
    for kind, source, target in build_edges(method).T.tolist():
        edges_by_kind[EDGE_KINDS[kind]].append((source, target))
    assert edges_by_kind == {
        "child": [(0, 1), (0, 2), (2, 3), (2, 4)],
        "next_sibling": [(1, 2), (3, 4)],
        "next_token": [(1, 3), (3, 4)],
        "last_use": [(4, 1)],
    }
    assert build_edges(extract_from_source("void f() { }", JAVA, max_nodes=1)[0]).shape == (3, 0)


def test_invalid_files_are_skipped_and_reported(tmp_path):
    (tmp_path / "Valid.java").write_bytes(b"\xef\xbb\xbfclass A {\r\n void f() { } }")
    (tmp_path / "Latin.java").write_bytes(b"// caf\xe9")
    (tmp_path / "Syntax.java").write_text("class A {\n void f() { g() } }")
    (tmp_path / "notes.txt").write_text("not Java")
    os.mkfifo(tmp_path / "Pipe.java")
    methods = read_methods(tmp_path, JAVA, 50)
    assert [method.origin for method in methods] == [f"{tmp_path / 'Valid.java'}:2"]
    assert [message.removeprefix(f"{tmp_path}/") for message in methods.skipped] == [
        "Latin.java:1: not UTF-8 text. Save the file as UTF-8.",
        "Syntax.java:2: invalid Java syntax at 'g() } }'",
    ]
    with pytest.raises(GrapeError, match=r"no \.py files"):
        read_methods(tmp_path, PYTHON, 50)
    with pytest.raises(GrapeError, match="no such file"):
        read_methods(tmp_path / "missing", JAVA, 50)


@pytest.mark.parametrize(
    "source", ["def f(:", "x = 1\0", "x = " + "-" * 100000 + "1"], ids=range(3)
)
def test_extract_methods_raises_for_invalid_source(source):
    with pytest.raises(GrapeError, match=r"^A:1: "):
        extract_from_source(source, PYTHON)


def test_cache_is_keyed_by_file_content(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPE_CACHE", str(tmp_path / "cache"))
    path = tmp_path / "A.java"
    path.write_text("void one() { }")
    assert read_methods(path, JAVA, 50).names == ["one"]
    (entry,) = (tmp_path / "cache" / "methods").iterdir()
    with monkeypatch.context() as patch:
        patch.delattr(_MethodExtractor, "extract_methods")
        moved_path = path.rename(tmp_path / "B.java")
        assert read_methods(moved_path, JAVA, 50)[0].origin == f"{moved_path}:1"
    for corrupt_bytes in (entry.read_bytes().replace(b"one", b"eno"), entry.read_bytes()[:99], b""):
        entry.write_bytes(corrupt_bytes)
        assert read_methods(moved_path, JAVA, 50).names == ["one"]
    assert read_methods(moved_path, JAVA, 2).truncated_count == 1
    moved_path.write_text("void two() { }")
    assert read_methods(moved_path, JAVA, 50).names == ["two"]


def test_cache_evicts_least_recently_used_entry(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPE_CACHE", str(tmp_path / "cache"))
    paths = [tmp_path / f"{name}.java" for name in "abc"]
    for path in paths:
        path.write_text(f"void {path.stem}() {{ }}")
    for path in paths[:2]:
        read_methods(path, JAVA, 50)
    entries = list((tmp_path / "cache" / "methods").iterdir())
    for entry in entries:
        os.utime(entry, (0, 0))
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", sum(entry.stat().st_size for entry in entries))
    read_methods(paths[0], JAVA, 50)
    read_methods(paths[2], JAVA, 50)
    assert len(list((tmp_path / "cache" / "methods").iterdir())) == 2
    monkeypatch.delattr(_MethodExtractor, "extract_methods")
    assert [read_methods(path, JAVA, 50).names for path in paths[::2]] == [["a"], ["c"]]


def test_parallel_extraction_preserves_order_and_merges_string_tables(tmp_path):
    for n in range(700):
        (tmp_path / f"C{n:03}.java").write_text(f"int get{n}() {{ return v{n % 7}; }}")
    methods = read_methods(tmp_path, JAVA, 50)
    assert methods.names == [f"get{n}" for n in range(700)]
    assert [methods.strings[m.texts[-1]] for m in methods] == [f"v{n % 7}" for n in range(700)]
    assert methods[699].origin == f"{tmp_path / 'C699.java'}:1"
    assert len(methods.strings) == len(set(methods.strings))
