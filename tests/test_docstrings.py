"""Every module and public name in the source has a docstring.

ruff's rules for this skip every module in a package whose name begins with an underscore.
"""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]


def public(node):
    """The classes and functions in a module, class or `if` that have no leading underscore."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ClassDef | ast.FunctionDef) and not child.name.startswith("_"):
            yield child
            if isinstance(child, ast.ClassDef):
                yield from public(child)
        elif isinstance(child, ast.If):
            yield from public(child)


def test_every_module_and_public_name_has_a_docstring():
    files = [*ROOT.glob("uort_*/src/**/*.py"), *ROOT.glob("uort_build/*.py")]
    names = (file.relative_to(ROOT) for file in files)
    # An editable install unpacks a pack's runtime beside its source.
    trees = {n: ast.parse((ROOT / n).read_bytes()) for n in names if "runtime" not in n.parts}
    missing = [
        f"{name}: {getattr(node, 'name', 'the module')}"
        for name, tree in trees.items()
        for node in (tree, *public(tree))
        if not ast.get_docstring(node)
    ]
    assert len(trees) > 300
    assert missing == []
