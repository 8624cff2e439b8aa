"""A decoder plugin for pydicom, so that imagecodecs opens every JPEG that archives export."""

from collections.abc import Callable
from functools import cache, partial

import imagecodecs
from pydicom import uid
from pydicom.pixels.decoders.base import DecodeRunner, get_decoder

from napari_fewshot.core.arrays import Array

_DECODERS: dict[str, Callable[[bytes], Array]] = {
    uid.JPEGExtended12Bit: imagecodecs.jpeg8_decode,
    uid.JPEGLossless: imagecodecs.jpeg8_decode,
    uid.JPEGLosslessSV1: imagecodecs.jpeg8_decode,
    uid.JPEGLSLossless: imagecodecs.jpegls_decode,
    uid.JPEGLSNearLossless: imagecodecs.jpegls_decode,
    uid.JPEG2000Lossless: imagecodecs.jpeg2k_decode,
    uid.JPEG2000: imagecodecs.jpeg2k_decode,
    uid.HTJ2KLossless: imagecodecs.jpeg2k_decode,
    uid.HTJ2KLosslessRPCL: imagecodecs.jpeg2k_decode,
    uid.HTJ2K: imagecodecs.jpeg2k_decode,
}


@cache
def register() -> None:
    """Add this plugin behind those that are installed."""
    for syntax in _DECODERS:
        get_decoder(syntax).add_plugin(__name__, (__name__, "decode_frame"))


def is_available(syntax: str) -> bool:
    """Tell pydicom which transfer syntaxes this plugin decodes."""
    return syntax in _DECODERS


def decode_frame(data: bytes, runner: DecodeRunner) -> bytes:
    """Decode one frame, and tell pydicom how its bytes are laid out."""
    decode = _DECODERS[runner.transfer_syntax]
    if decode is imagecodecs.jpeg8_decode and runner.samples_per_pixel == 3:
        # Leave the colours as they are stored, as pydicom converts them.
        decode = partial(imagecodecs.jpeg8_decode, colorspace="RGB", outcolorspace="RGB")
    pixels = decode(bytes(data))
    runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * pixels.itemsize)
    if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):  # The codec has undone these.
        runner.set_option("photometric_interpretation", "RGB")
    return pixels.tobytes()
