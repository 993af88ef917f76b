"""Makes the docs' plots. `images/FOLDER/NAME` is the file NAME of the code shown above it.

That code is a `perceptron` command or a Python block. With names of folders as arguments, only the
plots in those folders are made. PERCEPTRON_DATA_DIR must hold the public files that the guides
name, in its folders `tables` and `text`. The pictures directly in `images` are screenshots.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).parent.parent
BLOCK_OR_IMAGE = re.compile(
    r"^```(\w*)\n(.*?)^```|^!\[[^\n]*\]\((?:\.\./)?(images/[^/\n]+/[^\n]+)\)$",
    re.MULTILINE | re.DOTALL,
)
COMMAND = re.compile(r"^(?:\$ )?perceptron(.*)", re.MULTILINE)


def main() -> None:
    for page in sorted((ROOT / "docs").rglob("*.md")):
        with tempfile.TemporaryDirectory() as scratch:
            add_input_files(Path(scratch))
            draw_page(page.read_text("utf-8").replace("\\\n", ""), Path(scratch))


def add_input_files(folder: Path) -> None:
    """Copies the examples, the example project and the public data to where pages expect them."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    shutil.copytree(ROOT / "examples" / "project", folder, dirs_exist_ok=True)
    for kind in ("tables", "text"):
        for file in Path(os.environ.get("PERCEPTRON_DATA_DIR", folder), kind).glob("*"):
            shutil.copyfile(file, folder / file.name)


def draw_page(text: str, folder: Path) -> None:
    """Makes each wanted picture, and runs only the steps that it needs."""
    waiting: list[list[str]] = []
    script, plots = "", folder
    for language, code, image in BLOCK_OR_IMAGE.findall(text):
        if language == "python":
            script += code
            waiting = [["-c", script]]
        elif language in ("console", "sh"):
            for command in COMMAND.findall(code):
                words = shlex.split(command.partition(" > ")[0])
                if not words or "=" in words[0] or words[0].startswith("-"):
                    waiting = []  # A new run or sweep does not need the earlier ones.
                if words[:1] == ["plot"] and "--out" in words:
                    words[words.index("--out") + 1] = f"{words[2]}.png"
                if words[:1] != ["ui"]:
                    waiting.append(["-m", "pipeline", *words])
        elif image and (not sys.argv[1:] or Path(image).parent.name in sys.argv[1:]):
            for arguments in waiting:
                said = subprocess.check_output([sys.executable, *arguments], cwd=folder, text=True)
                print(said)
                if printed := re.search(r"^(?:Plots|Files) +(.+)$", said, re.MULTILINE):
                    plots = folder / printed[1]
                elif arguments[0] == "-c" or "--out" in arguments:
                    plots = folder
            waiting = []
            save_small(plots / Path(image).name, ROOT / "docs" / image)


def save_small(source: Path, target: Path) -> None:
    """Copies a picture. A PNG gets fewer colours, which take a third of the bytes."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.suffix == ".png":
        Image.open(source).quantize(method=Image.Quantize.FASTOCTREE).save(target, optimize=True)
    else:
        shutil.copy(source, target)


if __name__ == "__main__":
    main()
