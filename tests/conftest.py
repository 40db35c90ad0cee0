import itertools
import os
import signal

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Most tests are about a provider, and so wait for it. The fixture `by_default` undoes that.
os.environ["UORT_BACKGROUND"] = "0"
# nox sets these, and a uv command meant for a test's environment would then change ours.
os.environ.pop("UV_PYTHON", None)
os.environ.pop("UV_PROJECT_ENVIRONMENT", None)
# A shell's `&` has SIGINT ignored, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def cache_dir(tmp_path_factory, monkeypatch):
    """Give each test, and the processes that it starts, an empty UORT cache."""
    folder = tmp_path_factory.mktemp("cache") / "uort"
    monkeypatch.setenv("UORT_CACHE_DIR", str(folder))
    return folder


def pytest_addoption(parser):
    parser.addoption(
        "--require-gpu",
        action="store_true",
        help="fail, instead of skipping, the tests that need a real GPU when there is none",
    )
    parser.addoption(
        "--one-in",
        type=int,
        default=1,
        metavar="N",
        help="run the first test of each file, and every Nth after it",
    )


@pytest.hookimpl(trylast=True)  # After -m and -k have had their say.
def pytest_collection_modifyitems(config, items):
    files = itertools.groupby(items, lambda item: item.path)
    items[:] = [item for _, tests in files for item in list(tests)[:: config.getoption("one_in")]]
