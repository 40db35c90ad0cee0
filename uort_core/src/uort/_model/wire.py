"""Reads and writes the protobuf wire format, as far as ONNX files use it."""

from mmap import mmap

Field = tuple[int, int | str | bytes]
"""A field's number and its value. A nested message is given as its bytes."""

_NUMBER, _BYTES = 0, 2
_FIXED_LENGTHS = {1: 8, 5: 4}


class Truncated(ValueError):
    """A field runs past the end of its message."""


class Message:
    """One message in a buffer. Its fields are found on creation; nested ones are read on demand.

    A graph is tens of thousands of messages, so finding the fields is written for speed.
    """

    __slots__ = ("_buffer", "_fields")

    def __init__(
        self, buffer: bytes | mmap, start: int = 0, end: int | None = None, most_fields: int = 0
    ) -> None:
        """Raises ValueError if it is not protobuf, or has more than a positive `most_fields`."""
        self._buffer = buffer
        self._fields: dict[int, list[int | slice]] = {}
        fields, end = self._fields, len(buffer) if end is None else end
        while start < end:
            tag, start = buffer[start], start + 1
            if tag >= 0x80:
                tag, start = self._varint(start - 1)
            kind, number = tag & 7, tag >> 3
            if not number or (most_fields := most_fields - 1) == 0:
                raise ValueError("not protobuf")
            # What follows the tag is the value of a number, and the length of anything else.
            if kind in (_BYTES, _NUMBER):
                if start < end and (amount := buffer[start]) < 0x80:
                    start += 1
                else:
                    amount, start = self._varint(start)
            elif kind in _FIXED_LENGTHS:
                amount = _FIXED_LENGTHS[kind]
            else:
                raise ValueError("not protobuf")
            value = amount if kind == _NUMBER else slice(start, start := start + amount)
            if number in fields:
                fields[number].append(value)
            else:
                fields[number] = [value]
        if start > end:
            raise Truncated

    def __contains__(self, field: int) -> bool:
        return field in self._fields

    def integers(self, field: int) -> list[int]:
        """Read a repeated signed integer field, packed or not."""
        numbers = []
        for value in self._fields.get(field, ()):
            if isinstance(value, int):
                numbers.append(value)
                continue
            at = value.start
            while at < value.stop:
                number, at = self._varint(at)
                numbers.append(number)
        return [number - (1 << 64) if number >> 63 else number for number in numbers]

    def integer(self, field: int) -> int:
        """Read an integer field, which is 0 if it is absent."""
        value = self._fields[field][-1] if field in self._fields else 0
        if not isinstance(value, int):
            return 0
        return value - (1 << 64) if value >> 63 else value

    def length(self, field: int) -> int:
        """Estimate how many bytes a field takes, without reading it."""
        values = self._fields.get(field, ())
        return sum(1 if isinstance(value, int) else value.stop - value.start for value in values)

    def blobs(self, field: int) -> list[bytes]:
        """Read a repeated bytes field."""
        return [self._buffer[span] for span in self.spans(field)]

    def texts(self, field: int) -> list[str]:
        """Read a repeated string field."""
        buffer, values = self._buffer, self._fields.get(field, ())
        return [
            buffer[value].decode("utf-8", "surrogateescape")
            for value in values
            if isinstance(value, slice)
        ]

    def text(self, field: int) -> str:
        """Read a string field, which is empty if it is absent."""
        if field in self._fields and isinstance(value := self._fields[field][-1], slice):
            return self._buffer[value].decode("utf-8", "surrogateescape")
        return ""

    def messages(self, field: int) -> list["Message"]:
        """Read a repeated message field."""
        if field not in self._fields:
            return []
        return [Message(self._buffer, span.start, span.stop) for span in self.spans(field)]

    def message(self, field: int) -> "Message":
        """Read a message field, which is an empty message if it is absent."""
        if field in self._fields and isinstance(value := self._fields[field][0], slice):
            return Message(self._buffer, value.start, value.stop)
        return _EMPTY

    def spans(self, field: int) -> list[slice]:
        """Return where in the buffer each value of a bytes, string or message field lies."""
        return [value for value in self._fields.get(field, ()) if isinstance(value, slice)]

    def _varint(self, at: int) -> tuple[int, int]:
        value = 0
        try:
            for shift in range(0, 70, 7):
                byte, at = self._buffer[at], at + 1
                value |= (byte & 0x7F) << shift
                if byte < 0x80:
                    return value, at
        except IndexError:
            raise Truncated from None
        raise ValueError("not protobuf")


_EMPTY = Message(b"")


def encode(*fields: Field) -> bytes:
    """Write a message of numbered fields."""
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [_encode_varint(number << 3 | _NUMBER), _encode_varint(value)]
        else:
            blob = value.encode("utf-8", "surrogateescape") if isinstance(value, str) else value
            parts += [header(number, len(blob)), blob]
    return b"".join(parts)


def header(number: int, length: int) -> bytes:
    """Return what comes before the content of a bytes, string or message field."""
    return _encode_varint(number << 3 | _BYTES) + _encode_varint(length)


def _encode_varint(value: int) -> bytes:
    value %= 1 << 64
    groups = [value >> shift & 0x7F for shift in range(0, max(value.bit_length(), 1), 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])
