"""ONNX Runtime with UORT's providers, as one folder that `uort bundle` wrote.

This file becomes a bundle's `__init__.py`, and does the job of `uort.pth`: it puts UORT on the
path, and UORT then runs the best of the bundle's runtimes as this package.
"""

__version__ = "{version}"


def _boot(built_for: str) -> None:
    import os
    import sys

    folder = os.path.dirname(os.path.abspath(__file__))
    private, stock = os.path.join(folder, "_uort"), os.path.join(folder, "stock")
    if private not in sys.path:
        sys.path.append(private)

    from uort._dropin import importer
    from uort._host import system
    from uort._upstream import builds

    here = "Python {}.{} on {} {}".format(*sys.version_info[:2], sys.platform, system.machine())
    if here != built_for:
        raise ImportError(
            f"the bundle in {folder} is for {built_for}, and this is {here}. "
            "Fix: run `uort bundle` with a wheelhouse that was made for this Python"
        )
    if "_uort_hook" in sys.modules:  # As in a worker: the import hook has already made the choice.
        builds.Build.in_folder(stock).run(sys.modules[__name__])
    else:
        importer.become(sys.modules[__name__], stock)


_boot("{interpreter}")
