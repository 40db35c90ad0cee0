"""The protobuf wire format, as far as ONNX files use it."""

from collections.abc import Iterator
from mmap import mmap


class Truncated(ValueError):
    """A field runs past the end of its message."""


class Message:
    """One message in a buffer. Its fields are found on creation; nested ones are read on demand."""

    def __init__(self, buffer: bytes | mmap, start: int = 0, end: int | None = None) -> None:
        self._buffer = buffer
        self._fields: dict[int, list[int | slice]] = {}
        end = len(buffer) if end is None else end
        while start < end:
            tag, start = self._varint(start)
            value: int | slice
            if tag & 7 == 0:
                value, start = self._varint(start)
            else:
                length, start = self._length(tag, start)
                value = slice(start, start := start + length)
            if start > end:
                raise Truncated
            self._fields.setdefault(tag >> 3, []).append(value)

    def __contains__(self, field: int) -> bool:
        return field in self._fields

    def integers(self, field: int) -> Iterator[int]:
        """A repeated signed integer field, packed or not."""
        for value in self._fields.get(field, ()):
            if isinstance(value, int):
                yield _signed(value)
                continue
            at = value.start
            while at < value.stop:
                number, at = self._varint(at)
                yield _signed(number)

    def integer(self, field: int) -> int:
        """An integer field; 0 if it is absent."""
        return next(self.integers(field), 0)

    def length(self, field: int) -> int:
        """About how many bytes a field takes, without reading it."""
        values = self._fields.get(field, ())
        return sum(1 if isinstance(value, int) else value.stop - value.start for value in values)

    def blobs(self, field: int) -> list[bytes]:
        """A repeated bytes field."""
        return [self._buffer[span] for span in self._spans(field)]

    def texts(self, field: int) -> list[str]:
        """A repeated string field."""
        return [blob.decode(errors="surrogateescape") for blob in self.blobs(field)]

    def text(self, field: int) -> str:
        """A string field; empty if it is absent."""
        return next(iter(self.texts(field)), "")

    def messages(self, field: int) -> list["Message"]:
        """A repeated message field."""
        return [Message(self._buffer, span.start, span.stop) for span in self._spans(field)]

    def message(self, field: int) -> "Message":
        """A message field; an empty message if it is absent."""
        return next(iter(self.messages(field)), None) or Message(b"")

    def _spans(self, field: int) -> list[slice]:
        return [value for value in self._fields.get(field, ()) if isinstance(value, slice)]

    def _length(self, tag: int, at: int) -> tuple[int, int]:
        if tag < 8 or tag & 7 not in (1, 2, 5):
            raise ValueError("not protobuf")
        return self._varint(at) if tag & 7 == 2 else (8 if tag & 7 == 1 else 4, at)

    def _varint(self, at: int) -> tuple[int, int]:
        try:
            if (value := self._buffer[at]) < 0x80:
                return value, at + 1
            value &= 0x7F
            for shift in range(7, 70, 7):
                byte = self._buffer[at := at + 1]
                value |= (byte & 0x7F) << shift
                if byte < 0x80:
                    return value, at + 1
        except IndexError:
            raise Truncated from None
        raise ValueError("not protobuf")


def encode(*fields: tuple[int, int | str | bytes]) -> bytes:
    """A message of numbered fields. A nested message is given as its bytes."""
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [_encode_varint(number << 3), _encode_varint(value)]
        else:
            blob = value.encode() if isinstance(value, str) else value
            parts += [_encode_varint(number << 3 | 2), _encode_varint(len(blob)), blob]
    return b"".join(parts)


def _encode_varint(value: int) -> bytes:
    value %= 1 << 64
    groups = [value >> shift & 0x7F for shift in range(0, max(value.bit_length(), 1), 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])


def _signed(value: int) -> int:
    return value - (1 << 64) if value >> 63 else value
