"""The sizes past which input is refused. docs/limits.md lists them for users."""

GRAMMAR_BYTES = 16 * 2**20
DATA_BYTES = 2**30
GRAMMAR_NESTING = 100
REPEAT_COUNT = 1000
RULES = 1_000_000
PROGRAM_CHARACTERS = 2_000_000
TEXT_WORDS = 4096
METHOD_NODES = 256
