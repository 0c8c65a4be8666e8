"""Parsing and printing with the semantics of tree-sitter."""
