"""Tests for real GPUs. They use the packs installed in the environment that runs them.

`UORT_TEST_PROVIDERS`, such as `cuda,dml`, names the providers to test.
"""

import os

import pytest

GPU_PROVIDERS = os.environ.get("UORT_TEST_PROVIDERS", "tensorrt,tensorrt-rtx,cuda,dml").split(",")


@pytest.fixture
def need(request):
    """Skip the test unless a provider is available.

    With --require-gpu, fail instead if no GPU provider at all is available.
    """
    import uort

    def check(name):
        if name not in GPU_PROVIDERS:
            pytest.skip(f"{name} is not among UORT_TEST_PROVIDERS")
        states = {p.short_name: p for p in uort.Environment().providers()}
        if name in states and states[name].available:
            return states[name].name
        reason = states[name].reason if name in states else "its pack is not installed"
        any_gpu = any(states[n].available for n in GPU_PROVIDERS if n in states)
        must = request.config.getoption("--require-gpu") and not any_gpu
        return (pytest.fail if must else pytest.skip)(f"{name} is not available: {reason}")

    return check


@pytest.fixture(params=GPU_PROVIDERS)
def provider(request, need):
    """The full name of each GPU provider."""
    return need(request.param)
