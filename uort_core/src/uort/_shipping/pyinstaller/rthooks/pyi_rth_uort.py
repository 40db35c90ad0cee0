"""Runs before a frozen app's own script, in place of `uort.pth`. A worker never gets past it."""


def _start_uort() -> None:
    import _uort_hook  # noqa: F401
    from uort._worker import child

    child.serve_if_worker()


_start_uort()
del _start_uort
