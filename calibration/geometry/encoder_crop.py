"""The rows and columns that a phone's encoder cuts from a picture, and that a lens file still counts."""

EncoderCrop = tuple[int, int, int, int]  # pixels, from the left, top, right and bottom of the upright picture
NO_CROP: EncoderCrop = (0, 0, 0, 0)
MACROBLOCK = 16


def encoder_crop(given: tuple[int, int], encoded: tuple[int, int], rotation: int) -> EncoderCrop:
    """Returns the crop, from the size that the encoder was given and the size that it encoded.

    Some Android encoders take only whole macroblocks, and Chrome then leaves out the last rows and columns. Both sizes
    are those before the picture is turned clockwise by `rotation` degrees.
    """
    right, bottom = given[0] - encoded[0], given[1] - encoded[1]
    if max(abs(right), abs(bottom)) >= MACROBLOCK:
        return NO_CROP  # the picture was scaled
    sides = (0, 0, right, bottom)
    left, top, right, bottom = (sides[index - rotation // 90] for index in range(4))
    return left, top, right, bottom
