"""The argument parser that every command uses."""

import argparse
from collections.abc import Iterable
from typing import Any, NoReturn

from uort._errors import UsageError


class Parser(argparse.ArgumentParser):
    """An `ArgumentParser` that takes no abbreviations, and raises UsageError for a mistake."""

    intermixed = True
    """Whether options may follow a positional argument. If not, they are positional too."""

    def __init__(self, prog: str, description: str | None) -> None:
        super().__init__(prog, description=description, allow_abbrev=False)

    def flag(self, name: str, help: str) -> None:
        """Declare an option that takes no value."""
        self.add_argument(name, action="store_true", help=help)

    def repeated(self, *names: str, **settings: Any) -> None:
        """Declare an option whose values are gathered in a list."""
        self.add_argument(*names, action="append", default=[], **settings)

    def program(self) -> None:
        """Declare the program to run, which takes all the words that follow its name."""
        self.intermixed, self.usage = False, "%(prog)s [OPTIONS] -- PROGRAM..."
        help = "The program and its arguments, such as `python app.py`."
        self.add_argument("program", nargs="+", metavar="-- PROGRAM...", help=help)

    def json_flag(self) -> None:
        """Declare `--json`, which the command receives as `as_json`."""
        help = "Write the report as JSON, for programs to read."
        self.add_argument("--json", dest="as_json", action="store_true", help=help)

    def parse(self, words: Iterable[str]) -> dict[str, Any]:
        """Parse a command line, and return the arguments by name.

        It sorts options from positional arguments itself, because `parse_intermixed_args` would
        refuse a value that starts with a dash, and loses `--`.
        """
        valued = {name for a in self._actions if a.nargs != 0 for name in a.option_strings}
        options: list[str] = []
        positional: list[str] = []
        rest = iter(words)
        for word in rest:
            if word == "--":
                positional += rest
            elif word in valued and (value := next(rest, None)) is not None:
                options.append(f"{word}={value}")
            elif word.startswith("-") and word != "-":
                options.append(word)
            else:
                positional += [word] if self.intermixed else [word, *rest]
        return vars(self.parse_args([*options, "--", *positional] if positional else options))

    def error(self, message: str) -> NoReturn:
        """Raise UsageError, where `argparse` would print the usage and exit."""
        raise UsageError(message, f"see `{self.prog} --help`")
