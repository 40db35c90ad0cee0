"""What keeps the core readable. import-linter checks the layers between its packages."""

import ast
import collections
import graphlib
from pathlib import Path

CORE = Path(__file__).parents[1] / "uort_core/src"
TREES = {
    ".".join(path.relative_to(CORE).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_bytes()
    )
    for path in (CORE / "uort").rglob("*.py")
}


def imported(tree):
    """The core's modules that a file imports anywhere: in functions and for types too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in TREES else node.module for name in names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_no_files_import_one_another_in_a_circle():
    # `uort` itself only forwards names, on first use, and is what the hook attaches.
    graph = {name: set(imported(tree)) & set(TREES) - {"uort"} for name, tree in TREES.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(TREES)


def test_no_two_classes_share_a_name():
    homes = collections.defaultdict(set)
    for module, tree in TREES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                homes[node.name.lower()].add(module)
    # Each system has its own version of these, behind one name.
    shared = {
        n: m for n, m in homes.items() if len(m) > 1 and not all("_host.ipc." in x for x in m)
    }
    assert shared == {}


def test_only_upstream_touches_the_private_parts_of_onnxruntime():
    private = {"capi", "_sess", "_sess_options", "_model_path", "_enable_fallback", "_iobinding"}
    users = {
        module
        for module, tree in TREES.items()
        for node in ast.walk(tree)
        if (isinstance(node, ast.Attribute) and node.attr in private)
        or (isinstance(node, ast.ImportFrom) and "onnxruntime.capi" in (node.module or ""))
    }
    assert {module.split(".")[1] for module in users} == {"_upstream"}
