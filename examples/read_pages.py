"""Draw a few pages of text, read them back with RapidOCR, and print what was read.

It knows nothing of UORT. RapidOCR brings the public PaddleOCR models, and names the CPU provider.

    pip install rapidocr-onnxruntime
    python examples/read_pages.py [FIRST_PAGE [PAGES]]
"""

import random
import sys

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from rapidocr_onnxruntime import RapidOCR

GOODS = ("sourdough loaves", "almond croissants", "cartons of oat milk", "jars of honey", "pies")
DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday")
LINES_ON_A_PAGE = 10


def draw_order(number: int) -> Image.Image:
    """Draw a bakery's order, the same for the same number."""
    chance, font = random.Random(number), ImageFont.load_default(30)
    page = Image.new("RGB", (960, 736), "white")
    for row in range(LINES_ON_A_PAGE):
        line = f"Deliver {chance.randint(2, 99)} {chance.choice(GOODS)} on {chance.choice(DAYS)}"
        ImageDraw.Draw(page).text((50, 40 + 66 * row), line, "black", font)
    return page


def main(first: int = 1, count: int = 8) -> None:
    """Read that many pages."""
    read = RapidOCR()
    for number in range(first, first + count):
        found, _ = read(np.asarray(draw_order(number)))
        print(f"Page {number}:", "; ".join(text for _, text, _ in found))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
