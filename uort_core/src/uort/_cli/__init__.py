"""The `uort` command: one module for each subcommand, with the logic in the layers below."""
