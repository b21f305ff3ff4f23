"""An image file as RGB pixels, upright as a viewer shows it."""

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from mslite._files import PathLike, reading
from mslite.errors import Error

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 1 << 28  # Above a phone's 200 megapixels.

# Pillow's other formats are rare, and EPS would start Ghostscript on the user's file.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM", "JPEG2000")
_ORIENTATION_TAG = 0x0112
_BITS_TAG = 0x0102
# For each EXIF orientation: whether to swap the axes, then the steps down and across.
ORIENTATIONS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def read_image(path: PathLike) -> NDArray[np.uint8]:
    """uint8 [height, width, 3]. Alpha is dropped, not blended, as `convert("RGB")` drops it."""
    from PIL import Image, UnidentifiedImageError

    # Pillow's own limit is process-wide, and refuses the photos of some phones.
    if Image.MAX_IMAGE_PIXELS is not None:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
    Image.init()
    with reading(path) as file:
        if not file.peek(1):  # type: ignore[attr-defined]
            raise Error(f"'{path}' is empty", "replace the file or remove it")
        try:
            image = Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            image.load()
            return np.ascontiguousarray(_upright(_rgb(image), image))
        except UnidentifiedImageError:
            raise Error(
                f"'{path}' is damaged, or not an image in a known format", "save it as JPEG or PNG"
            ) from None
        except (Image.DecompressionBombError, Image.DecompressionBombWarning):
            raise Error(
                f"'{path}' has more pixels than the limit, {MAX_PIXELS:,}", "scale it down"
            ) from None
        except Exception as error:  # Each decoder has its own kinds.
            raise Error(
                f"'{path}' is truncated or damaged: {error}", "replace the file or remove it"
            ) from None


def _rgb(image: "Image") -> NDArray[np.uint8]:
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow would clip these at 255.
        grey = np.nan_to_num(np.asarray(image).astype(np.float32))
        if image.mode != "F":
            bits = getattr(image, "tag_v2", {}).get(_BITS_TAG, (16,))[0]
            grey *= 255 / (2**bits - 1 if bits < 16 or grey.max() > 65535 else 65535)
        elif grey.max() <= 1:
            grey *= 255
        return np.repeat(np.rint(grey.clip(0, 255)).astype(np.uint8)[..., None], 3, axis=2)
    image.info.pop("transparency", None)
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def _upright(pixels: NDArray[np.uint8], image: "Image") -> NDArray[np.uint8]:
    with suppress(Exception):  # No orientation, or damaged metadata, which viewers ignore too.
        return oriented(pixels, image.getexif()[_ORIENTATION_TAG])
    return pixels


def oriented(pixels: NDArray[np.uint8], orientation: int) -> NDArray[np.uint8]:
    swap, down, across = ORIENTATIONS[orientation]
    return (pixels.swapaxes(0, 1) if swap else pixels)[::down, ::across]
