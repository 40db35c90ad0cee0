"""Windows wheelhouses, and a Windows Python with no network."""

from tests.shipping import support
from tests.support import wheels, wine


class _NoNetwork(wheels.Venv):
    def command(self, *command, env, **options):
        # Wine's server makes the sockets, so this one may not be shared with other tests.
        own = {"WINEPREFIX": wheels.CACHE / "wine-offline", "PIP_FIND_LINKS": ""}
        return super().command(*support.unshare("--net"), *command, env=env | own, **options)


class Offline(wine.Venv, _NoNetwork):
    """A Windows environment whose commands run in a network namespace."""

    def __init__(self, path):
        super().__init__(path)
        self.command("winecfg", "-v", "win10")


def gather(folder, *names):
    links = wheels.find_links(*names, target=wheels.WINDOWS)
    target = ["--platform", wheels.WINDOWS.platform, "--python-version", wheels.WINDOWS.python]
    support.report("wheelhouse", folder, *names, wine.NUMPY, "--find-links", links, *target)
    return folder
