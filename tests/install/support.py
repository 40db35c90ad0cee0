"""Made-up environments to plan for, and `uort install` in real ones."""

import json
import re
import shutil
import zipfile

from tests.shipping.support import contents, make_wheel
from tests.support import wheels
from uort._install import plan
from uort._install.components import Inventory
from uort._install.survey import Survey
from uort._packs import catalog
from uort._packs.supply.settings import Sources
from uort._version import __version__

INIT = "onnxruntime/__init__.py"


class Site:
    """A folder of made-up distributions, with the core and the runtime. Later files overwrite."""

    def __init__(self, folder):
        self.path, self.links = folder / "site", folder / "links"
        for entry in catalog.CATALOG:
            make_wheel(self.links, entry.distribution, __version__)
        self.add("onnxruntime", "1.32.0", files={INIT: "stock"})
        self.add("uort-core", __version__, {"{info}/direct_url.json": "{}"})

    def add(self, name, version=__version__, files=(), **options):
        files = {"{info}/INSTALLER": "pip", **dict(files)}
        wheel = make_wheel(self.path.parent / "made", name, version, files=files, **options)
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(self.path)
        return self

    def remove(self, name):
        for info in self.path.glob(f"{name.replace('-', '_')}-*.dist-info"):
            shutil.rmtree(info)
        return self

    def survey(self, devices=(), platform=catalog.LINUX):
        return Survey(platform, devices, Inventory.installed([self.path]), self.path)

    def add_pytorch(self, cuda):
        files = {"torch/version.py": f"cuda: Optional[str] = '{cuda}.0'"}
        self.add(f"nvidia-cudnn-cu{cuda}", "9.10")
        return self.add("torch", "2.9", files, needs=[f"nvidia-cudnn-cu{cuda}==9.10"])

    def plan(self, *names, devices=(), platform=catalog.LINUX):
        return plan.make(
            names, self.survey(devices, platform), Sources(find_links=(str(self.links),))
        )

    def steps(self, *names, **options):
        steps = self.plan(*names, **options).steps
        return {f"{s.action} {s.requirement}".removesuffix(f"=={__version__}") for s in steps}


def install(installation, *arguments, env=None, **options):
    """Run `uort install`, whatever its exit status."""
    variables = installation.env | (env or {})
    command = ("-m", "uort", "install", *arguments)
    return installation.venv.run(*command, env=variables, **{"check": False} | options)


def uninstall(installation, *arguments, **options):
    """Run `uort uninstall`, which must succeed unless `check` is false."""
    return installation.venv.run(
        "-m", "uort", "uninstall", *arguments, env=installation.env, **options
    )


def snapshot(venv):
    """The digest of every file, but for bytecode and what an installer notes for itself."""
    ignored = re.compile(r"\.pyc$|\.dist-info/(RECORD|REQUESTED|INSTALLER|\w+\.json)$|\.lock$")
    return {
        name: digest for name, digest in contents(venv.path).items() if not ignored.search(name)
    }


def report(installation, *arguments, **options):
    """The JSON report of a run that must succeed."""
    return json.loads(install(installation, *arguments, "--json", check=True, **options).stdout)


def state(venv):
    """Something that differs if any distribution is added, removed or installed again."""
    records = venv.site_packages.glob("*.dist-info/RECORD")
    return {record.parent.name: record.stat().st_ctime_ns for record in records}


def assert_consistent(venv):
    wheels.uv("pip", "check", "--python", venv.python)
    venv.run("-W", "error", "-c", "import onnxruntime")
    assert not list(venv.site_packages.glob(".uort-*"))
