"""`uort uninstall`: remove packs or all of UORT, and put back what they replaced."""

import contextlib

from uort._cache.store import KINDS, Store, size_of
from uort._cli import output, plans
from uort._cli.parser import Parser
from uort._install import removal, tools
from uort._install.workspace import remove
from uort._packs.supply.settings import Sources


def configure(parser: Parser) -> None:
    """Declare the command's arguments."""
    parser.add_argument(
        "packs",
        nargs="*",
        default=[],
        metavar="PACK",
        help="Packs, such as cuda. Default: all of UORT.",
    )
    plans.configure(parser)
    parser.flag("--remove-cache", "Also delete UORT's cache, with what `uort tune` has found.")
    parser.repeated(
        "--find-links", "-f", metavar="DIR", help="A folder with the wheel of a build to put back."
    )
    parser.add_argument(
        "--index-url", metavar="URL", help="The package index to get that build from."
    )
    parser.flag("--no-index", "Use no package index, only --find-links.")
    parser.json_flag()


def command(
    packs: list[str],
    yes: bool,
    dry_run: bool,
    break_system_packages: bool,
    remove_cache: bool,
    find_links: list[str],
    index_url: str | None,
    no_index: bool,
    as_json: bool,
) -> None:
    """Remove packs, or all of UORT, and put back the ONNX Runtime builds that they replaced."""
    sources = Sources(find_links=tuple(find_links), index_url=index_url, no_index=no_index)
    proposal = plans.propose(lambda survey: removal.make(packs, survey, sources), dry_run)
    store = Store()
    size = sum(size_of(store.folder / part) for part in (*KINDS, tools.CACHE_FOLDER))
    # A prepared folder is the user's own work, and no cache.
    offered = size > 0 and not store.prepared
    if offered:
        outcome = "is removed" if remove_cache else "stays, unless you pass --remove-cache"
        cache = f"The cache at {store.folder} ({output.size(size)}), which other environments share"
        proposal.plan.notes.append(f"{cache}, {outcome}.")

    changing = plans.agree(proposal, yes, dry_run, break_system_packages, as_json)
    if offered and changing and not (yes or remove_cache or packs):
        remove_cache = plans.confirmed("Remove the cache too?")
    if changing:
        plans.carry_out(proposal)
    removed = offered and remove_cache and not dry_run
    if removed:
        _remove_cache(store)
    if as_json:
        cache_report = {"folder": store.folder, "size": size, "removed": removed}
        output.write_json({**plans.report(proposal, changing), "cache": cache_report})
    elif changing:
        plans.announce("Done.")


def _remove_cache(store: Store) -> None:
    """Delete what UORT put there. `UORT_CACHE_DIR` can name a folder that holds other files."""
    remove(store.folder / tools.CACHE_FOLDER)
    for kind in KINDS:
        store.clear(kind)
    for folder in (*(store.folder / kind for kind in KINDS), store.folder):
        with contextlib.suppress(OSError):
            folder.rmdir()
