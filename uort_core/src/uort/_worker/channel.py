"""The tensor channel: two processes take turns to leave each other a value in shared memory.

Each end writes to memory of its own making and reads the other's. To resize, it makes new memory
and hands that over, so nothing is ever unmapped from under an array that still refers to it.

A channel has no lock. In the parent, `Worker` uses it under its own; the child has one thread.
"""

from typing import Any

from uort._host import ipc
from uort._worker import codec
from uort._worker.errors import NotSerializable

try:
    from uort._worker import _native
except ImportError:  # The core was built without a compiler, or for any platform.
    NATIVE = False
else:
    NATIVE = True

SMALLEST = 64 * 1024
LARGE = 16 * 1024 * 1024
LARGEST = 2**40
PATIENCE = 16  # How many messages in a row may leave large memory mostly unused.

# A notice is a message's size, shifted to make room for these flags.
_NEW_MEMORY = 1
_SINGLE_USE = 2
_NOTHING = memoryview(bytearray())


class Channel:
    """One end of the channel.

    `write`, `wait` and `read` are safe to interrupt; `post` and `collect` are not.
    """

    def __init__(self, link: ipc.Link, native: bool) -> None:
        """With `native`, the C++ module does the work. Both ends must make the same choice."""
        self._link = link
        self._bell: ipc.Link | _native.Doorbell = _native.Doorbell(link) if native else link
        self._encode = _native.encode if native else codec.encode
        self._decode = _native.decode if native else codec.decode
        self._outbox = self._inbox = _NOTHING
        self._unposted: ipc.Memory | None = None
        self._written = self._collected = 0
        self._since_large = PATIENCE

    def write(self, value: object) -> None:
        """Put a value in shared memory, unseen by the other end until `post`."""
        self._unposted = None
        size = self._encode(value, self._outbox)
        room = len(self._outbox)
        if size > room or (room > LARGE and self._since_large >= PATIENCE and size < room // 4):
            while True:  # Again, if another thread has added to the value meanwhile.
                memory = _memory_for(size)
                size = self._encode(value, memory.view)
                if size <= len(memory.view):
                    break
            self._unposted = memory
        self._written = size

    def post(self) -> None:
        """Tell the other end about the value last written."""
        size, flags = self._written, 0
        if (memory := self._unposted) is not None:
            self._unposted = None
            self._link.give(memory)
            # One large message, such as a model, is no reason to hold that much memory.
            once = size > LARGE and self._since_large >= PATIENCE
            self._outbox = _NOTHING if once else memory.view
            flags = _NEW_MEMORY | _SINGLE_USE if once else _NEW_MEMORY
        large = size > LARGE // 4 and size >= len(self._outbox) // 4
        self._since_large = 0 if large else self._since_large + 1
        self._bell.ring(size << 2 | flags)

    def wait(self, timeout: float | None) -> bool:
        """Wait for a message, or for the other end to go. Say whether `collect` may be called."""
        return self._bell.wait(timeout)

    def collect(self) -> None:
        """Take delivery of the message that `wait` has announced."""
        self._collected = self._bell.take()
        if self._collected & _NEW_MEMORY:
            self._inbox = self._link.accept()

    def read(self, borrow: bool) -> Any:
        """Decode the value last collected.

        With `borrow`, its arrays are views of shared memory, which change when the other end
        writes.
        """
        inbox = self._inbox
        if self._collected & _SINGLE_USE:
            self._inbox = _NOTHING
        return self._decode(inbox, self._collected >> 2, borrow)

    def close(self) -> None:
        """Let go of the shared memory and the link."""
        self._outbox = self._inbox = _NOTHING
        self._unposted = None
        self._bell = self._link
        self._link.close()


def _memory_for(size: int) -> ipc.Memory:
    try:
        if size <= LARGEST:
            return ipc.Memory(size + size // 4 + SMALLEST)
        cause = f"the limit is {LARGEST:,}"
    except OSError as error:
        cause = str(error)
    raise NotSerializable(f"there is no shared memory for a message of {size:,} bytes: {cause}")
