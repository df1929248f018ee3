"""Redraw the manual's pictures: `python scripts/draw_pictures.py [PAGE ...]`.

A comment such as `<!-- picture: fit.plot() -->` above an image says what the page's code draws there.
"""

import contextlib
import io
import re
import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
STEP = re.compile(r"^```python\n(.*?)^```|<!-- picture: (.*?) -->\n!\[.*?\]\((.*?)\)", re.M | re.S)


def draw(page):
    names = {"__name__": "__main__"}
    for code, figure, target in STEP.findall(page.read_text()):
        exec(code, names)
        if figure:
            eval(figure, names).savefig(drawn := io.BytesIO(), dpi=90)
            Image.open(drawn).convert("RGB").quantize(128).save(page.parent / target, optimize=True)


if __name__ == "__main__":
    pages = [Path(name).resolve() for name in sys.argv[1:]] or sorted(ROOT.glob("docs/*.md"))
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(ROOT / "examples", "examples")
        for page in pages:
            if "<!-- picture:" in page.read_text():
                draw(page)
