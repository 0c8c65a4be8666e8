"""Self-contained HTML pages: a template, a drawing library's script, and data."""

import html
import importlib.util
import json
import re
from pathlib import Path

from grape_cli.core.errors import import_extra
from grape_cli.core.formatting import escape_unprintable

# For each package of the `plot` extra, the relative path of its bundled script.
_SCRIPT_PATHS = {
    "pyvis": "lib/vis-9.1.2/vis-network.min.js",
    "plotly": "package_data/plotly.min.js",
}


def find_script_path(package: str) -> Path:
    """Locate the script without importing `package`, because pyvis would load IPython."""
    spec = importlib.util.find_spec(package) or import_extra(package, "plot").__spec__
    assert spec and spec.origin
    return Path(spec.origin).parent / _SCRIPT_PATHS[package]


def render_page(template_name: str, package: str, generator: str, title: str, data: object) -> str:
    template_directory = Path(__file__).parent
    substitutions = {
        "generator": generator,
        "title": html.escape(escape_unprintable(title)),
        # Without a "<", the data cannot close its script element.
        "data": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        "library": find_script_path(package).read_text("utf-8"),
        "body": (template_directory / template_name).read_text("utf-8"),
    }
    layout = (template_directory / "page.html").read_text("utf-8")
    return re.sub(r"\{\{(\w+)\}\}", lambda match: substitutions[match[1]], layout)
