"""Writes the test images with Pillow. Each shows four quarters: see decode_test.go."""

import io
import struct
from pathlib import Path

from PIL import Image

HERE = Path(__file__).parent
COLOURS = [(220, 30, 30), (0, 0, 0), (30, 30, 220), (255, 255, 255)]
ORIENTATION = 274
# What must be done to an upright image for each EXIF orientation to restore it.
STORED = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def tiled_jpeg(image: Image.Image) -> bytes:
    """Returns a TIFF of two 16x32 tiles, which overhang the image. Pillow writes no tiles."""
    tiles = []
    for x in (0, 16):
        tile = io.BytesIO()
        image.crop((x, 0, x + 16, 32)).save(tile, "JPEG", quality=95, subsampling=2)
        tiles.append(tile.getvalue())
    tags = {256: 32, 257: 16, 258: 8, 259: 7, 262: 6, 277: 3, 322: 16, 323: 32}
    entries = [struct.pack("<HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items()]
    entries += [
        struct.pack("<HHIHH", 324, 3, 2, 8, 8 + len(tiles[0])),
        struct.pack("<HHIHH", 325, 3, 2, *map(len, tiles)),
    ]
    body = b"".join(tiles)
    return b"II*\0" + struct.pack("<I", 8 + len(body)) + body + struct.pack("<H", 10) + b"".join(entries) + bytes(4)


def main() -> None:
    image = Image.new("RGB", (32, 16))
    for i, colour in enumerate(COLOURS):
        x, y = i % 2 * 16, i // 2 * 8
        image.paste(colour, (x, y, x + 16, y + 8))
    for value, turn in STORED.items():
        exif = Image.Exif()
        exif[ORIENTATION] = value
        for suffix in ("png", "jpg", "tiff", "webp") if value == 6 else ("png",):
            quality = None if suffix == "tiff" else 95
            image.transpose(turn).save(HERE / f"orient{value}.{suffix}", exif=exif, quality=quality)
    image.convert("CMYK").save(HERE / "cmyk.tiff", compression="tiff_lzw")
    image.convert("CMYK").save(HERE / "cmyk.jpg", quality=95)
    image.quantize(4).save(HERE / "palette.gif")
    image.quantize(4).save(HERE / "palette.bmp")
    image.save(HERE / "png-named.jpg", format="PNG")
    clear = image.convert("RGBA")
    clear.paste((0, 0, 0, 0), (16, 8, 32, 16))
    clear.save(HERE / "transparent.png")
    clear.save(HERE / "animated.webp", save_all=True, append_images=[clear.rotate(180)], quality=95)
    image.convert("F").save(HERE / "refused-float.tiff", compression="tiff_lzw")
    image.save(HERE / "jpeg-rgb.tiff", compression="jpeg", quality=95, strip_size=8 * 32 * 3)
    image.convert("YCbCr").save(HERE / "jpeg-ycbcr.tiff", compression="jpeg", quality=95)
    (HERE / "jpeg-tiles.tiff").write_bytes(tiled_jpeg(image))
    image.convert("CMYK").save(HERE / "refused-jpeg.tiff", compression="jpeg")

    # These have fine detail, for jpeg_test.go, and end in partial blocks.
    box = (-0.9, -0.35, -0.6, -0.05)
    planes = [Image.effect_mandelbrot((203, 139), box, steps) for steps in (40, 90, 200)]
    detail = Image.merge("RGB", [plane.point(lambda v: 70 + v // 2) for plane in planes])
    (HERE / "detail").mkdir(exist_ok=True)
    for name, progressive in (("sequential", False), ("progressive", True)):
        stem = HERE / "detail" / name
        detail.convert("L").save(f"{stem}-grey.jpg", progressive=progressive, quality=98)
        detail.save(f"{stem}-444.jpg", progressive=progressive, subsampling=0, optimize=True)
        detail.save(f"{stem}-422.jpg", progressive=progressive, subsampling=1, quality=30)
        detail.save(f"{stem}-420.jpg", progressive=progressive, subsampling=2)
        detail.save(f"{stem}-420-restarts.jpg", progressive=progressive, restart_marker_blocks=5)


if __name__ == "__main__":
    main()
