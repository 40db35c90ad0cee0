"""What the tests run in workers. Its folder is on `sys.path`, which a worker inherits."""

import ctypes
import faulthandler
import gc
import os
import sys
import time
from pathlib import Path

import holdings


class Service:
    def __init__(self):
        self.farewell = None

    def __del__(self):
        if self.farewell:
            Path(self.farewell).touch()

    def echo(self, value):
        return value

    def evaluate(self, expression, *arguments):
        return eval(expression, {"os": os, "sys": sys, "arguments": arguments})

    def holdings(self):
        return holdings.handles(), holdings.shared_memory()

    def fail(self, *arguments):
        raise LookupError(*arguments)

    def wait_for(self, path, flag):
        Path(flag).touch()
        while not os.path.exists(path):
            time.sleep(0.01)
        return "found"

    def sleep(self, seconds, flag=None):
        if flag:
            Path(flag).touch()
        time.sleep(seconds)
        return seconds

    def hang(self, flag):
        """Block in native code with the GIL held, as a stuck provider does."""
        Path(flag).touch()
        while os.name == "nt":
            ctypes.PyDLL("kernel32").Sleep(60_000)
        while True:
            ctypes.PyDLL(None).sleep(60)

    def crash(self, message=""):
        print(message, file=sys.stderr, flush=True)
        faulthandler._sigsegv()

    def touch_when_freed(self, path):
        self.farewell = path

    def scribble(self):
        """From now on, damage each reply after it is written, as a stray pointer would."""
        from uort._worker.channel import Channel

        (channel,) = (found for found in gc.get_objects() if isinstance(found, Channel))
        post = channel.post
        views = [found for found in vars(channel).values() if isinstance(found, memoryview)]

        def post_damaged():
            for view in views:
                view[:8] = b"\xff" * 8
            post()

        channel.post = post_damaged
