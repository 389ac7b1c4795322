"""Paints a captured screen, cell by cell. It understands the true-colour codes that hrtop uses."""

import re
import unicodedata
from dataclasses import dataclass, replace
from functools import cache

from PIL import Image, ImageDraw, ImageFont

from .. import process
from ..terminal import Size

Colour = tuple[int, int, int]

FONT_SIZE = 15
CELL_WIDTH = 9
CELL_HEIGHT = 18
MARGIN = 10
TEXT: Colour = (214, 220, 228)
BACKGROUND: Colour = (18, 21, 27)
CODE_OR_CHARACTER = re.compile(r"\x1b\[([0-9;]*)m|(.)", re.DOTALL)


@dataclass(frozen=True)
class Style:
    text: Colour = TEXT
    background: Colour = BACKGROUND
    bold: bool = False
    dim: bool = False
    reverse: bool = False

    def with_codes(self, codes: list[int]) -> "Style":
        """The style after the numbers of one SGR escape sequence. Unknown numbers are ignored."""
        match codes:
            case []:
                return self
            case [38, 2, red, green, blue, *rest]:
                return replace(self, text=(red, green, blue)).with_codes(rest)
            case [48, 2, red, green, blue, *rest]:
                return replace(self, background=(red, green, blue)).with_codes(rest)
        styles = {
            0: Style(),
            1: replace(self, bold=True),
            2: replace(self, dim=True),
            7: replace(self, reverse=True),
            22: replace(self, bold=False, dim=False),
            27: replace(self, reverse=False),
            39: replace(self, text=TEXT),
            49: replace(self, background=BACKGROUND),
        }
        return styles.get(codes[0], self).with_codes(codes[1:])

    def colours(self) -> tuple[Colour, Colour]:
        """The colours to paint the text and its background in."""
        text = self.background if self.reverse else self.text
        background = self.text if self.reverse else self.background
        if self.dim:
            text = _halfway(text, background)
        return text, background


def paint(screen: str, size: Size) -> Image.Image:
    pixels = (size.columns * CELL_WIDTH + 2 * MARGIN, size.rows * CELL_HEIGHT + 2 * MARGIN)
    picture = Image.new("RGB", pixels, BACKGROUND)
    canvas = ImageDraw.Draw(picture)
    style = Style()
    x = MARGIN
    y = MARGIN
    for codes, character in CODE_OR_CHARACTER.findall(screen):
        if not character:
            style = style.with_codes([int(code or 0) for code in codes.split(";")])
        elif character == "\n":
            x = MARGIN
            y += CELL_HEIGHT
        else:
            is_wide = unicodedata.east_asian_width(character) in ("W", "F")
            width = 2 * CELL_WIDTH if is_wide else CELL_WIDTH
            text, background = style.colours()
            canvas.rectangle((x, y, x + width - 1, y + CELL_HEIGHT - 1), fill=background)
            canvas.text((x, y), character, font=_font_for(character, style.bold), fill=text)
            x += width
    return picture


def _halfway(one: Colour, other: Colour) -> Colour:
    red, green, blue = ((a + b) // 2 for a, b in zip(one, other, strict=True))
    return red, green, blue


@cache
def _font_for(character: str, bold: bool) -> ImageFont.FreeTypeFont:
    """DejaVu Sans Mono, or the nearest font that has the character."""
    weight = "bold" if bold else "regular"
    pattern = f"DejaVu Sans Mono:weight={weight}:charset={ord(character):x}"
    return ImageFont.truetype(process.output(["fc-match", "-f", "%{file}", pattern]), FONT_SIZE)
