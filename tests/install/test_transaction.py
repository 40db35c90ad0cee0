"""Files move in and out whole, and a change that is killed at any moment can be undone."""

import contextlib
import errno
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.shipping.support import contents
from uort._install import transaction

NAMES = ["a/x.py", "a/__pycache__/x.cpython-311.pyc", "a/b/lib.so", "c.py", "d/e", "../bin/tool"]
names = st.lists(st.sampled_from(NAMES), unique=True)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def change(folder, present, leaving, arriving):
    """An environment with some files, and the arguments of a change to it."""
    site = folder / "env/site"
    site.mkdir(parents=True)
    for name in present:
        write(site / name, f"old {name}")

    def place(name):
        return Path(os.path.normpath(site / name))

    staged = {place(n): write(folder / "staged" / str(i), n) for i, n in enumerate(arriving)}
    return site, list(map(place, leaving)), staged


def fail_after(patch, moves):
    """Have the disk fill up after so many files have moved."""
    move, count = shutil.move, iter(range(moves))

    def failing(*arguments):
        if next(count, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        return move(*arguments)

    patch.setattr(shutil, "move", failing)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(names, names, names, st.integers(0, 12), st.integers(0, 6))
def test_a_change_and_its_undoing_can_each_be_cut_short(
    tmp_path_factory, present, leaving, arriving, first, second
):
    site, *moves = change(tmp_path_factory.mktemp("change"), present, leaving, arriving)
    before = contents(site.parent)
    for step, count in [
        (lambda: transaction.begin(site, *moves), first),
        (lambda: transaction.undo(site), second),
    ]:
        with pytest.MonkeyPatch.context() as patch, contextlib.suppress(OSError):
            fail_after(patch, count)
            step()

    transaction.undo(site)

    assert contents(site.parent) == before
    assert not transaction.is_unfinished(site)


def test_a_kept_change_leaves_no_trace_of_what_left(tmp_path):
    site, *moves = change(tmp_path, NAMES, ["a/x.py", "a/b/lib.so", "../bin/tool"], ["c.py"])
    transaction.begin(site, *moves)
    assert transaction.is_unfinished(site)

    transaction.keep(site)

    assert sorted(path.name for path in site.iterdir()) == ["c.py", "d"]
    assert (site / "c.py").read_text() == "c.py"
    assert not list(site.parent.glob("bin/*"))


def test_what_was_installed_after_the_kill_is_left_alone(tmp_path):
    site, *moves = change(tmp_path, ["c.py", "d/e"], ["d/e"], ["c.py", "a/x.py"])
    transaction.begin(site, *moves)
    write(site / "c.py", "put here by pip since")

    transaction.undo(site)

    found = {name: (site / name).read_text() for name in contents(site)}
    assert found == {"c.py": "put here by pip since", "d/e": "old d/e"}
