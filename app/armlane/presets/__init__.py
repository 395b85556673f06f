"""Named sets of settings, one TOML file for each."""
