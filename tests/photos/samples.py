"""Photo files that Pillow cannot write by itself."""

import io
import struct
import zlib

import numpy as np

DISPLAY_P3 = [
    (0.51512, 0.24120, -0.00105),
    (0.29198, 0.69225, 0.04189),
    (0.15710, 0.06657, 0.78407),
]


def fixed(*values):
    return b"".join(struct.pack(">i", round(value * 2**16)) for value in values)


def parametric(kind, *values):
    return b"para" + struct.pack(">4xH2x", kind) + fixed(*values)


def sampled(*values):
    return b"curv" + struct.pack(f">4xI{len(values)}H", len(values), *values)


SRGB_CURVE = parametric(3, 2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045)
LINEAR = sampled()


def profile(space, tags):
    """An ICC profile of a display."""
    white = fixed(0.9642, 1, 0.8249)
    tags = {b"wtpt": b"XYZ \0\0\0\0" + white} | tags
    table, data = struct.pack(">I", len(tags)), b""
    for name, content in tags.items():
        table += name + struct.pack(">II", 132 + 12 * len(tags) + len(data), len(content))
        data += content + bytes(-len(content) % 4)
    header = struct.pack(">I4xI", 128 + len(table + data), 0x04000000) + b"mntr" + space + b"XYZ "
    return (header + bytes(12) + b"acsp" + bytes(28) + white).ljust(128, b"\0") + table + data


def p3_profile(curve=SRGB_CURVE):
    tags = {}
    for channel, primary in zip((b"r", b"g", b"b"), DISPLAY_P3, strict=True):
        tags |= {channel + b"XYZ": b"XYZ \0\0\0\0" + fixed(*primary), channel + b"TRC": curve}
    return profile(b"RGB ", tags)


def grey_profile(curve):
    return profile(b"GRAY", {b"kTRC": curve})


def png_chunk(kind, content):
    body = kind + content
    return struct.pack(">I", len(content)) + body + struct.pack(">I", zlib.crc32(body))


def png(width, height, depth, colour_type, rows):
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    chunks = ((b"IHDR", header), (b"IDAT", zlib.compress(rows)), (b"IEND", b""))
    return b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(*chunk) for chunk in chunks)


def deep_png(values):
    """16 bits a channel, from `(height, width, channels)`."""
    height, width, channels = values.shape
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    return png(width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels], rows)


def deep_tiff(values):
    """16-bit RGB, from `(height, width, 3)`."""
    height, width, _ = values.shape
    pixels = np.asarray(values, "<u2").tobytes()
    tags = {256: width, 257: height, 258: 16, 262: 2, 273: 8, 277: 3, 279: len(pixels)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    return b"II*\0" + struct.pack("<I", 8 + len(pixels)) + pixels + directory


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


DICOM = bytes(128) + b"DICM" + bytes(64)
