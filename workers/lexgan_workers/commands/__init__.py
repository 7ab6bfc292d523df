"""The implementations of the `lexgan` subcommands. `cli` parses their arguments and loads the settings."""
