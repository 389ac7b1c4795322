"""Paints a captured screen, cell by cell. It understands the true-colour codes that hrtop uses."""

import re
import subprocess
import unicodedata
from dataclasses import dataclass, replace
from functools import cache

from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]

FONT_SIZE, CELL_WIDTH, CELL_HEIGHT, MARGIN = 15, 9, 18, 10
TEXT: Colour = (214, 220, 228)
BACKGROUND: Colour = (18, 21, 27)
CODE_OR_CHARACTER = re.compile(r"\x1b\[([0-9;]*)m|(.)", re.DOTALL)


@dataclass(frozen=True)
class Pen:
    text: Colour = TEXT
    background: Colour = BACKGROUND
    bold: bool = False
    dim: bool = False
    reverse: bool = False

    def after(self, codes: list[int]) -> "Pen":
        match codes:
            case []:
                return self
            case [38, 2, red, green, blue, *rest]:
                return replace(self, text=(red, green, blue)).after(rest)
            case [48, 2, red, green, blue, *rest]:
                return replace(self, background=(red, green, blue)).after(rest)
        pens = {
            0: Pen(),
            1: replace(self, bold=True),
            2: replace(self, dim=True),
            7: replace(self, reverse=True),
            22: replace(self, bold=False, dim=False),
            27: replace(self, reverse=False),
            39: replace(self, text=TEXT),
            49: replace(self, background=BACKGROUND),
        }
        return pens.get(codes[0], self).after(codes[1:])

    def colours(self) -> tuple[Colour, Colour]:
        text, background = (self.background, self.text) if self.reverse else (self.text, self.background)
        red, green, blue = ((own + behind) // 2 if self.dim else own for own, behind in zip(text, background))
        return (red, green, blue), background


@cache
def font_for(character: str, bold: bool) -> ImageFont.FreeTypeFont:
    wanted = f"DejaVu Sans Mono:weight={200 if bold else 80}:charset={ord(character):x}"
    found = subprocess.run(["fc-match", "-f", "%{file}", wanted], check=True, capture_output=True, text=True)
    return ImageFont.truetype(found.stdout, FONT_SIZE)


def paint(screen: str, columns: int, rows: int) -> Image.Image:
    picture = Image.new("RGB", (columns * CELL_WIDTH + 2 * MARGIN, rows * CELL_HEIGHT + 2 * MARGIN), BACKGROUND)
    canvas, pen, x, y = ImageDraw.Draw(picture), Pen(), MARGIN, MARGIN
    for codes, character in CODE_OR_CHARACTER.findall(screen):
        if not character:
            pen = pen.after([int(code or 0) for code in codes.split(";")])
        elif character == "\n":
            x, y = MARGIN, y + CELL_HEIGHT
        else:
            width = CELL_WIDTH * (2 if unicodedata.east_asian_width(character) in "WF" else 1)
            text, background = pen.colours()
            canvas.rectangle((x, y, x + width - 1, y + CELL_HEIGHT - 1), fill=background)
            canvas.text((x, y), character, font=font_for(character, pen.bold), fill=text)
            x += width
    return picture
