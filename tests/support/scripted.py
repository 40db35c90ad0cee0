"""The fixture that directs packs/scripted_pack.py."""

import importlib
import json
import os
import types
from pathlib import Path

import pytest

import uort
from tests.support.sessions import PACKS
from uort._backends import local
from uort._dropin import offered
from uort._sessions import api

ALPHA, BETA, GAMMA = (f"{name}ExecutionProvider" for name in ("Alpha", "Beta", "Gamma"))


class Script:
    def __init__(self, path, monkeypatch):
        self.path, self._monkeypatch = path, monkeypatch
        self.say()
        self.pack = importlib.import_module("scripted_pack")

    def say(self, **parts):
        """Replace the script."""
        draft = self.path.with_suffix(".new")
        draft.write_text(json.dumps(parts))
        draft.replace(self.path)

    def env(self, *, workers=False, **settings):
        """A new environment. Without `workers` the pack cannot reach one, so nothing is probed."""
        pack = "scripted_pack" if workers else types.SimpleNamespace(**vars(self.pack))
        return uort.Environment(packs=[pack], **settings)

    def install(self):
        """Let unmodified code see the scripted providers, and return the whole list."""
        env = self.env()
        self._monkeypatch.setattr(api, "default_environment", lambda: env)
        return offered.offer(api.backends_of(env).registry.available())

    def events(self, kind, *, here=None):
        """What followed `kind` in each line of the log; with `here`, from this process or not."""
        log = Path(f"{self.path}.log")
        lines = [line.split() for line in log.read_text().splitlines()] if log.exists() else []
        return [
            " ".join(rest)
            for pid, event, *rest in lines
            if event == kind and here in (None, int(pid) == os.getpid())
        ]


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(PACKS)
    monkeypatch.setenv("SCRIPT", str(tmp_path / "script.json"))
    monkeypatch.setattr(local, "_lost_devices", {})
    return Script(tmp_path / "script.json", monkeypatch)
