"""RapidOCR on a page of text. Each line on standard input asks for one reading.

A line with a number asks for that page of Python's reference manual, and any other for an invoice.
"""

import json
import random
import re
import sys
import textwrap
import time
from pydoc_data.topics import topics

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from rapidocr_onnxruntime import RapidOCR

LINES = """Invoice 20471, issued on 14 March
Harbour Lane Bakery and Coffee House
Two dozen sourdough loaves, sliced
Fifteen almond croissants
Oat milk, one crate of twelve cartons
Delivery before seven in the morning
Subtotal 184.50
Tax at twenty per cent 36.90
Total due 221.40
Payment within thirty days of this date
Please quote the invoice number
Thank you for your order""".splitlines()


def manual(number):
    """As many lines as the invoice has, of running prose."""
    paragraphs = {" ".join(part.split()) for text in topics.values() for part in text.split("\n\n")}
    prose = sorted(
        text for text in paragraphs if re.fullmatch(r"[A-Z][A-Za-z0-9 ,.;:()-]{60,}[.:]", text)
    )
    lines = [
        line
        for text in random.Random(0).sample(prose, len(prose))
        for line in textwrap.wrap(text, 40)
    ]
    return lines[number * len(LINES) :][: len(LINES)] or sys.exit(f"there is no page {number}")


def draw(lines):
    page = Image.new("RGB", (960, 736), "white")
    for row, line in enumerate(lines):
        ImageDraw.Draw(page).text((50, 30 + 56 * row), line, "black", ImageFont.load_default(30))
    return page


engine = RapidOCR()
for request in map(str.strip, sys.stdin):
    lines = manual(int(request)) if request.isdecimal() else LINES
    page = draw(lines)
    start = time.perf_counter()
    found, _ = engine(np.asarray(page))
    seconds = time.perf_counter() - start
    read = [text for _, text, _ in found]
    print(json.dumps({"result": read, "drawn": lines, "seconds": seconds}), flush=True)
