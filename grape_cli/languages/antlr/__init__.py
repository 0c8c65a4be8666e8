"""Parsing and printing with the semantics of ANTLR 4."""
