"""RapidOCR on a page of text. Each line on standard input asks for one reading."""

import json
import sys
import time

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

page = Image.new("RGB", (960, 736), "white")
for row, line in enumerate(LINES):
    ImageDraw.Draw(page).text((50, 30 + 56 * row), line, "black", ImageFont.load_default(30))

engine = RapidOCR()
for _ in sys.stdin:
    start = time.perf_counter()
    found, _ = engine(np.asarray(page))
    seconds = time.perf_counter() - start
    print(json.dumps({"result": [text for _, text, _ in found], "seconds": seconds}), flush=True)
