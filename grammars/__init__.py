"""The bundled grammars, installed as `grape_cli.grammars`."""
