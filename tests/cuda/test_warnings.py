"""A program that only reads `get_available_providers()` is told, once, why CUDA is not there."""

import pytest

from tests import emulator
from tests.runtimes.support import damaged

LISTING = """
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    listed = [CUDA in ort.get_available_providers() for _ in range(2)]
result = any(listed), [(str(warning.message), warning.filename) for warning in caught]
"""


def test_of_a_missing_library(lab):
    (library,) = lab.environments.uort.site_packages.glob("nvidia/*/lib/libcublasLt.so.*")
    with damaged(library):
        listed, ((message, source),) = lab.uort(LISTING)
    assert (listed, source) == (False, "<string>")
    assert f"{library.name} is missing" in message
    assert "nvidia-cublas" in message.partition("Fix:")[2].replace("_", "-")


@pytest.mark.parametrize(
    ("machine", "cause"),
    [
        (emulator.ANCIENT_DRIVER, "470.256.02 is too old"),
        (emulator.KEPLER, "not for Tesla K80"),
        (emulator.DRIVER_UPDATED, "the old one is still running"),
    ],
    ids=["old driver", "old GPU", "updated driver"],
)
def test_of_a_gpu_that_the_pack_cannot_drive(lab, machine, cause):
    lab.machine = machine
    listed, ((message, _),) = lab.uort(LISTING)
    assert not listed
    assert cause in message.partition("Fix:")[0]


def test_but_not_where_no_gpu_is_there_or_wanted(lab):
    assert lab.uort(LISTING, CUDA_VISIBLE_DEVICES="") == [False, []]
    lab.machine = emulator.NO_GPU
    assert lab.uort(LISTING) == [False, []]
