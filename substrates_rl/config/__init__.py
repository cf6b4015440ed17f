"""The config's schema, its TOML form and the recipes. All of it is plain data."""
