"""Run directories: their schema, migrations and checkpoints."""
