"""What the numbers in a mask mean."""

from thriftseg.formats.records import Record

VOID = 255
"""Unlabelled or ignored: counts in no loss or metric."""
PADDING = 254
"""Outside the image, in a training crop. Unlike void, it is also hidden from the CRF loss."""
MAX_CLASSES = 254

Colour = tuple[int, int, int]


class LabelClass(Record):
    name: str
    colour: Colour


def default_colour(number: int) -> Colour:
    """PASCAL VOC's colour for a class number: its bits are dealt to the channels, highest place first."""
    red, green, blue = (
        sum((number >> (3 * place + channel) & 1) << (7 - place) for place in range(3)) for channel in range(3)
    )
    return red, green, blue


def palette(classes: list[LabelClass]) -> list[int]:
    """The 768 values of a palette PNG's colour table."""
    colours = [label.colour for label in classes] + [default_colour(VOID)] * (256 - len(classes))
    return [value for colour in colours for value in colour]
