"""`uort cache`, which lists or clears what UORT remembers."""

from pathlib import Path

from rich.padding import Padding

from uort._cache import compiled, inventory
from uort._cache.store import KINDS, Store, size_of
from uort._cli import output
from uort._cli.parser import Parser
from uort._errors import UortError, UsageError
from uort._model import source


def configure(parser: Parser) -> None:
    """Declare the command's arguments."""
    parser.add_argument(
        "action",
        nargs="?",
        choices=["list", "clear"],
        default="list",
        metavar="ACTION",
        help="What to do: list or clear. Default: %(default)s.",
    )
    parser.add_argument(
        "model", nargs="?", metavar="MODEL", help="Only this model: its path, or the end of that."
    )
    parser.repeated(
        "--only",
        choices=["probes", "verdicts", "tuning", "compiled"],
        metavar="KIND",
        help="Only this kind: probes (device tests), verdicts (check results), tuning or compiled.",
    )
    parser.json_flag()


def command(action: str, model: str | None, only: list[str], as_json: bool) -> None:
    """Show or clear what UORT has stored: check results, tuning records and compiled models."""
    store = Store()
    if store.folder.exists() and not store.folder.is_dir():
        raise UsageError(f"the cache, {store.folder}, is not a folder", "change UORT_CACHE_DIR")
    kinds = {*only, *(["running"] * ("verdicts" in only))} if only else set(KINDS)
    names = None if model is None else _find(store, model)

    def chosen() -> list[inventory.Item]:
        found = (item for item in inventory.items(store) if item.kind in kinds)
        return [item for item in found if names is None or item.model in names]

    items = chosen()
    if action == "clear":
        if names is None:
            for kind in kinds:
                store.clear(kind)
        else:
            inventory.forget(Store(store.folder, preparing=True), names, kinds)
        if chosen():
            raise UortError(f"some of {store.folder} is in use or read-only, and was not cleared")
    size = sum(size_of(store.folder / kind) for kind in KINDS)
    if as_json:
        listed = {"cleared" if action == "clear" else "items": [i._asdict() for i in items]}
        report = {"folder": store.folder, "size": size, "limit": compiled.size_limit()}
        output.write_json({**report, **listed})
        return
    console = output.console()
    if action == "clear":
        console.print(f"Cleared {len(items)} item{'s' * (len(items) != 1)}.")
    else:
        _show(items)
    limit = output.size(compiled.size_limit())
    console.print(output.text(f"{store.folder}: {output.size(size)} of {limit}"), soft_wrap=True)


def _find(store: Store, given: str) -> set[str]:
    """Return the names under which the cache knows a model, by its path and by its content."""
    known = {item.model for item in inventory.items(store) if item.model}
    if Path(given).is_file():
        model = source.identify(given, store)
        tuned = (r["model"] for _, r in store.records("tuning", model.digest or "-"))
        same_file = (name for name in known if Path(name).resolve() == Path(given).resolve())
        return {*same_file, *tuned}
    ending = Path(given).parts
    names = {name for name in known if Path(name).parts[-len(ending) :] == ending}
    if not names:
        raise UsageError(f"the cache holds nothing about {given}", "`uort cache` lists its models")
    if len(names) > 1:
        raise UsageError(f"{given} could be {' or '.join(sorted(names))}", "give more of its path")
    return names


def _show(items: list[inventory.Item]) -> None:
    console = output.console()
    for model in dict.fromkeys(item.model for item in items):
        console.print(output.text(model or "This machine", "bold"), soft_wrap=True)
        for item in (item for item in items if item.model == model):
            size = f", {output.size(item.size)}" if item.size else ""
            tuned = "tuned, " * (item.kind == "tuning")
            provider = f"{item.provider}: " if item.provider else ""
            line = output.text(f"{provider}{tuned}{item.state}{size}")
            console.print(Padding(line, (0, 0, 0, 2), expand=False))
