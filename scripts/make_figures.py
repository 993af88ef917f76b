"""Makes the docs' plots. `images/FOLDER/NAME` is the file NAME of the command shown above it.

With names of folders as arguments, it makes only the plots in those folders.
"""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

DOCS = Path(__file__).parent.parent / "docs"
STEP = re.compile(r"^\$ perceptron(.*)$|^!\[.*\]\((?:\.\./)?(images/.+/.+)\)$", re.MULTILINE)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        made: dict[str, Path] = {}
        for page in sorted(DOCS.rglob("*.md")):
            for arguments, image in STEP.findall(page.read_text()):
                if not image:
                    latest = arguments
                    continue
                if sys.argv[1:] and Path(image).parent.name not in sys.argv[1:]:
                    continue
                if latest not in made:
                    command = [sys.executable, "-m", "pipeline", *shlex.split(latest)]
                    print(output := subprocess.check_output(command, cwd=scratch, text=True))
                    made[latest] = Path(scratch, output.split()[-1])
                target = DOCS / image
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(made[latest] / target.name, target)
                if target.suffix == ".png":  # fewer colours take a third of the bytes
                    Image.open(target).quantize(method=Image.Quantize.FASTOCTREE).save(
                        target, optimize=True
                    )


if __name__ == "__main__":
    main()
