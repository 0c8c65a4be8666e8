"""The lexer, parsers and printer for grammars that are read from files."""
