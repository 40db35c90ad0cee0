"""Running the doctor in a real environment, and running the fixes that it prints."""

import functools
import json
import os
import shutil
from pathlib import Path

from uv import find_uv_bin

from tests.shipping.support import make_wheel
from tests.support import wheels, wine
from uort_build import repository
from uort_build.project import Project

_links = functools.cache(wheels.find_links)


def copy_of(venv, path):
    """An environment like `venv` in a fraction of the time. Its files are hard links."""
    twin = object.__new__(type(venv))
    shutil.copytree(venv.path, path, symlinks=True, copy_function=os.link)
    for key, value in vars(venv).items():
        setattr(
            twin, key, path / value.relative_to(venv.path) if isinstance(value, Path) else value
        )
    return twin


class Installation:
    """An environment as its user has it: with uv on PATH, and the folder that UORT came from."""

    def __init__(self, venv, *distributions):
        self.venv, self.site = venv, venv.site_packages
        self.links = _links(*distributions, target=venv.target)
        self.env = {"PIP_FIND_LINKS": self.links}
        if not isinstance(venv, wine.Venv):
            self.env["PATH"] = os.pathsep.join([str(Path(find_uv_bin()).parent), os.defpath])

    def warm(self):
        """Have Python write its bytecode now, so that copies of the environment share it."""
        self.doctor(env={"UORT_CACHE_DIR": self.venv.path.parent / "cache"})
        return self

    def doctor(self, *arguments, env=None, flags=(), **options):
        """Run the doctor, whatever its exit status."""
        command = (*flags, "-m", "uort", "doctor", *arguments)
        return self.venv.run(*command, env=self.env | (env or {}), check=False, **options)

    def diagnose(self, *arguments, **options):
        """The doctor's JSON report."""
        done = self.doctor("--json", *arguments, **options)
        assert done.stdout.startswith("{"), done.stdout + done.stderr
        report = Report(json.loads(done.stdout))
        assert done.returncode == (0 if report["ok"] else 1)
        return report

    def shell(self, line, **options):
        """Run a line as if it were pasted into the system's shell, and agree to what it asks."""
        if not isinstance(self.venv, wine.Venv):
            return self.venv.command("sh", "-c", line, env=self.env, input="y\n", **options)
        script = self.venv.path.parent / "fix.bat"
        script.write_text(f"@{line}\r\n", encoding="utf-8")
        return self.venv.command("cmd", "/c", script, env=self.env, input="y\n", **options)

    def repair(self, finding, **options):
        """Run a finding's fix. The doctor must then find nothing, and its report is returned."""
        self.shell(finding["fix"])
        report = self.diagnose(**options)
        assert report.faults == [], report.faults
        assert report.provider("cpu")["state"] == "working"
        return report

    def file(self, pattern):
        """The one installed file that matches, made safe to change in place."""
        (found,) = self.site.glob(pattern)
        return wheels.detach(found)


class Report(dict):
    @property
    def faults(self):
        """The findings, less the advice that this machine's own hardware may bring."""
        return [finding for finding in self["findings"] if finding["severity"] != "advice"]

    def only(self, code):
        """The one fault, which must be of this kind."""
        assert [finding["code"] for finding in self.faults] == [code], self.faults
        return self.faults[0]

    def provider(self, short_name):
        return next(status for status in self["providers"] if status["short_name"] == short_name)


def truncate(file):
    """Cut a file short, as a full disk does."""
    os.truncate(file, file.stat().st_size // 2)


def donor(pack, target=wheels.HOST):
    """The maker's own wheel that a pack is built from."""
    source = Project(repository.folder(pack)).donor
    return source.fetch(source.tags_for(target))


def pack_wheel(folder, name, source, *, needs=("uort-core",), files=()):
    """The wheel of a one-module pack, with its entry point."""
    entry_points = f"[uort.packs]\n{name} = {name}_pack\n"
    members = {f"{name}_pack.py": source, "{info}/entry_points.txt": entry_points, **dict(files)}
    return make_wheel(folder, f"{name}-pack", needs=needs, files=members)
