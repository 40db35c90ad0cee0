import json

from uort._cli.main import main


def uort(capfd, *arguments, status=0):
    """Run a command in this process, and return what it wrote."""
    capfd.readouterr()
    returned = main([str(argument) for argument in arguments])
    written = capfd.readouterr()
    assert returned == status, written
    return written


def report(capfd, *arguments):
    """A command's JSON report."""
    return json.loads(uort(capfd, *arguments, "--json").out)
