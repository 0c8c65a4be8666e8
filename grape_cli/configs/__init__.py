"""Settings, presets and the bundled config files."""
