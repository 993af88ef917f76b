"""Makes the data of `examples/project`. It is all made up: pictures of shapes, and a table."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

DATA = Path(__file__).parent.parent / "examples" / "project" / "data"
stream = np.random.RandomState(0)

for shape in ("circle", "cross", "square"):
    (DATA / "shapes" / shape).mkdir(parents=True, exist_ok=True)
    for number in range(30):
        picture = Image.new("L", (64, 64))
        pen, size = ImageDraw.Draw(picture), stream.randint(28, 44)
        left, top = stream.randint(0, 64 - size, 2).tolist()
        right, bottom = left + size, top + size
        if shape == "cross":
            pen.line((left, top + size // 2, right, top + size // 2), 255, 5)
            pen.line((left + size // 2, top, left + size // 2, bottom), 255, 5)
        else:
            outline = pen.ellipse if shape == "circle" else pen.rectangle
            outline((left, top, right, bottom), outline=255, width=5)
        picture.reduce(4).save(DATA / "shapes" / shape / f"{number:02}.png", optimize=True)

tree = np.repeat(np.arange(40), 4)  # four leaves of each tree
is_sick = tree % 2
leaves = {
    "tree": [f"T{number + 1}" for number in tree],
    "length": stream.normal(80, 6, 40)[tree] - 9 * is_sick + stream.normal(0, 3, 160),
    "spots": stream.poisson(2 + 4 * is_sick),
    "health": np.where(is_sick, "sick", "sound"),
    "treated": np.where(is_sick, "yes", "no"),  # known only afterwards, so it must be dropped
}
pd.DataFrame(leaves).round(1).to_csv(DATA / "leaves.csv", index=False, lineterminator="\n")
