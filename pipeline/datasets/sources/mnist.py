"""MNIST, Fashion-MNIST and the bundled sample. Pixels stay bytes."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from pipeline.config.data import Mnist, MnistPair
from pipeline.datasets.data import Part, Rows, digest
from pipeline.datasets.disk import Stamp, parse_idx, read_bytes, stamp
from pipeline.model import Array
from pipeline.model.encoding import Encoding
from pipeline.runtime.errors import BadInput
from pipeline.runtime.memo import Memo

SAMPLE = Path(__file__).with_name("mnist_sample.npz")
FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
# These are digests of the unpacked files, because mirrors compress them differently.
SHA256 = {
    "mnist": (
        "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
        "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
        "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
        "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
    ),
    "fashion": (
        "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
        "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
        "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
        "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
    ),
}
MIRRORS = {
    "mnist": (
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
    ),
    "fashion": (
        "https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
    ),
}
TITLES = {"mnist": "MNIST", "fashion": "Fashion-MNIST", "sample": "MNIST sample"}
CLOTHES = (
    *("T-shirt", "trouser", "pullover", "dress", "coat"),
    *("sandal", "shirt", "sneaker", "bag", "ankle boot"),
)


@dataclass(frozen=True, eq=False)
class Images:
    x_train: Array
    y_train: Array
    x_test: Array
    y_test: Array


def load(config: Mnist, memo: Memo) -> Rows:
    images = memo.of(read, config.source, stamp(fetch(config.source)))
    return memo.of(rows, config, images)


def rows(config: Mnist, images: Images) -> Rows:
    digits = list(map(int, config.pair.split("v") if isinstance(config, MnistPair) else range(10)))
    classes = tuple(class_name(config.source, digit) for digit in digits)
    index = np.full(10, -1, np.int32)
    index[digits] = range(len(digits))

    def part(x: Array, labels: Array, start: int) -> Part:
        every = Part(x.reshape(len(x), -1), index[labels], start + np.arange(len(x)))
        return every if len(digits) == 10 else every.take(every.y >= 0)

    train = part(images.x_train, images.y_train, 0)
    test = part(images.x_test, images.y_test, len(images.x_train))
    encoding = Encoding(
        columns=[f"pixel{i}" for i in range(784)],
        label="item" if config.source == "fashion" else "digit",
        image=[28, 28],
        unit=255.0,
    )
    name = TITLES[config.source] + (f" {config.pair}" if isinstance(config, MnistPair) else "")
    sha256 = digest([config.source, classes], train.y, test.y)  # the files have checksums
    return Rows(name, config.source, sha256, classes, encoding, train, test)


def class_name(source: str, digit: int) -> str:
    return CLOTHES[digit] if source == "fashion" else str(digit)


def fetch(source: str) -> list[Path]:
    """Returns the paths of the source's files, and downloads any that are not here yet."""
    if source == "sample":
        return [SAMPLE]
    root = os.environ.get("PERCEPTRON_DATA_DIR") or user_cache_path("perceptron-lab")
    folder = Path(root).expanduser().absolute() / source
    paths = []
    for name, sha256 in zip(FILES, SHA256[source], strict=True):
        path = folder / name if (folder / name).is_file() else folder / f"{name}.gz"
        if not path.is_file():
            from pipeline.datasets.sources.download import download

            urls = os.getenv("PERCEPTRON_MIRRORS", "").split()
            own = [f"{url.rstrip('/')}/{source}/" for url in urls]
            download(own or MIRRORS[source], path, sha256)
        paths.append(path)
    return paths


def read(source: str, _: Stamp = ()) -> Images:
    """Reads and checks the images. The stamp only lets a memo notice a changed file."""
    if source == "sample":
        with np.load(SAMPLE) as sample:
            return Images(**sample)
    arrays = []
    for path, sha256 in zip(fetch(source), SHA256[source], strict=True):
        try:
            content = read_bytes(path)
        except BadInput as error:
            raise BadInput(f"{error} If you delete it, it will be downloaded again.") from None
        if hashlib.sha256(content).hexdigest() != sha256:
            raise BadInput(
                f"{path} is damaged, or is not a file of {TITLES[source]}: its checksum is wrong. "
                "Delete it, and it will be downloaded again."
            )
        arrays.append(parse_idx(content, path))
    return Images(*arrays)
