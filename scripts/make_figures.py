"""Make the docs' plots. `images/ANY/NAME` is the file NAME of the command shown above it."""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

DOCS = Path(__file__).parent.parent / "docs"
STEP = re.compile(r"^\$ perceptron(.*)$|^!\[.*\]\((images/.+/.+)\)$", re.MULTILINE)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        made: dict[str, Path] = {}
        for page in sorted(DOCS.glob("*.md")):
            for words, image in STEP.findall(page.read_text()):
                if not image:
                    latest = words
                    continue
                if latest not in made:
                    command = [sys.executable, "-m", "pipeline", *shlex.split(latest)]
                    print(output := subprocess.check_output(command, cwd=scratch, text=True))
                    made[latest] = Path(scratch, output.split()[-1])
                target = DOCS / image
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(made[latest] / target.name, target)
                if target.suffix == ".png":  # a third of the size, for the repository
                    Image.open(target).quantize(method=Image.Quantize.FASTOCTREE).save(
                        target, optimize=True
                    )


if __name__ == "__main__":
    main()
