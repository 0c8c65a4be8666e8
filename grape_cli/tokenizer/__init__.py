"""Programs as sequences of rule ids."""
