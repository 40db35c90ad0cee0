"""Magika on three kinds of file."""

import json
from pathlib import Path

from magika import Magika

contents = [
    Path(json.__file__).read_bytes(),
    json.dumps({f"key {i}": [i, None] for i in range(200)}, indent=1).encode(),
    b"<!DOCTYPE html><html><body>" + b"<p>A <b>paragraph</b>.</p>\n" * 50 + b"</body></html>",
]
magika = Magika()
print(json.dumps({"result": [magika.identify_bytes(one).output.label for one in contents]}))
