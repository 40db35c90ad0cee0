"""Which releases of the core a pack's `requires_core` accepts."""

import types

import pytest

from uort._packs import loaded
from uort.packs import Pack, ProviderError, hookimpl


def load(monkeypatch, core, **requirement):
    monkeypatch.setattr(loaded, "__version__", core)
    module = types.ModuleType("toy")
    module.uort_pack = hookimpl(lambda: Pack(name="toy", providers=(), **requirement))
    return loaded.LoadedPack(module, loaded.Origin("toy")).pack


@pytest.mark.parametrize("core", ["0.2.0", "0.2.0.dev1", "0.2.0rc1", "0.2.0+local", "0.10.post1"])
@pytest.mark.parametrize("needs", [{}, {"requires_core": "0.1.5"}, {"requires_core": "0.2.dev0"}])
def test_any_later_core_will_do(monkeypatch, core, needs):
    assert load(monkeypatch, core, **needs).name == "toy"


@pytest.mark.parametrize(
    ("core", "needs", "reason"),
    [
        ("0.2.0rc1", "0.2.0rc2", "needs uort-core 0.2.0rc2 or newer, and this is 0.2.0rc1"),
        ("0.9", "0.10", "needs uort-core 0.10 or newer"),
        ("0.2.0", "latest", "is malformed"),
        ("0.2.0", None, "is malformed"),
    ],
)
def test_an_earlier_core_or_a_bad_version_is_refused(monkeypatch, core, needs, reason):
    with pytest.raises(ProviderError, match=reason):
        load(monkeypatch, core, requires_core=needs)
