"""The `uort` command, with one module for each subcommand. Start with `main.py`."""
