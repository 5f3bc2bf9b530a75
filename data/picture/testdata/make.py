"""Writes the test images with Pillow. Each shows four quarters: see decode_test.go."""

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
