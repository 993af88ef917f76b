"""Writes an image with a palette as a PNG file.

Pillow can do that too, but it takes ten times as long as ISA-L to compress a plot.
"""

import struct

import numpy as np
from PIL import Image

try:
    from isal import isal_zlib as zlib
except ImportError:  # ISA-L has no wheels for Windows on ARM
    import zlib  # type: ignore[no-redef]

SIGNATURE = b"\x89PNG\r\n\x1a\n"
BITS, WITH_PALETTE = 8, 3  # the header's bit depth and colour type


def encode_png(image: Image.Image) -> bytes:
    """As in Pillow, `image.info["transparency"]` may name one transparent index of the palette."""
    rows = np.zeros((image.height, 1 + image.width), np.uint8)  # a leading 0 means "no filter"
    rows[:, 1:] = np.asarray(image)
    chunks = {
        b"IHDR": struct.pack(">2I5B", *image.size, BITS, WITH_PALETTE, 0, 0, 0),
        b"PLTE": bytes(image.getpalette() or ()),
    }
    if "transparency" in image.info:
        chunks[b"tRNS"] = b"\xff" * image.info["transparency"] + b"\0"
    chunks |= {b"IDAT": zlib.compress(rows.data, 2), b"IEND": b""}
    return SIGNATURE + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks.items()
    )
