"""DirectML computing for real, under Wine 10 on lavapipe. Tests not marked `slow` are CI's part."""

import json

import pytest

from tests.support import directml, models, wheels, wine


@pytest.fixture(scope="session")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("directml") / "venv"
    return wine.Venv(folder, directml.computing_wine).install("uort-pack-dml")


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    """So that the provider is probed once, which takes Wine some seconds."""
    return tmp_path_factory.mktemp("directml-cache")


@pytest.fixture
def python(venv, shared_cache):
    """Run Windows Python, with this repository's tests and models within its reach."""

    def run(*arguments, env=None, **options):
        variables = {
            "PYTHONPATH": wheels.ROOT,
            "UORT_TEST_DATA": models.FOLDER,
            "UORT_CACHE_DIR": shared_cache,
        }
        done = venv.run(*arguments, env=variables | (env or {}), **options)
        done.stderr = done.stderr.replace("\0", "")  # The runtime logs in UTF-16.
        return done

    return run


@pytest.fixture
def scenario(python):
    """Run a function of scenarios.py in a new process, and give its result and its log."""

    def run(name, *arguments, **options):
        done = python("-m", "tests.directml.scenarios", name, *arguments, **options)
        return json.loads(done.stdout.splitlines()[-1]), done.stderr

    return run
