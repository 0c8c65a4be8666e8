"""Grammars: file readers, lowering to BNF rules, derivations and the relation graph."""
