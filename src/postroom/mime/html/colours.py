"""CSS and HTML colours, and whether two of them can be told apart."""

import colorsys
import re
from functools import lru_cache

Colour = tuple[float, float, float, float]
"""Red, green and blue from 0 to 255, then alpha from 0 to 1."""

WHITE: Colour = (255, 255, 255, 1)
BLACK: Colour = (0, 0, 0, 1)
LINK_BLUE: Colour = (0, 0, 238, 1)

_NAMES = """
aliceblue=f0f8ff antiquewhite=faebd7 aqua=00ffff aquamarine=7fffd4 azure=f0ffff beige=f5f5dc
bisque=ffe4c4 black=000000 blanchedalmond=ffebcd blue=0000ff blueviolet=8a2be2 brown=a52a2a
burlywood=deb887 cadetblue=5f9ea0 chartreuse=7fff00 chocolate=d2691e coral=ff7f50
cornflowerblue=6495ed cornsilk=fff8dc crimson=dc143c cyan=00ffff darkblue=00008b darkcyan=008b8b
darkgoldenrod=b8860b darkgray=a9a9a9 darkgreen=006400 darkkhaki=bdb76b darkmagenta=8b008b
darkolivegreen=556b2f darkorange=ff8c00 darkorchid=9932cc darkred=8b0000 darksalmon=e9967a
darkseagreen=8fbc8f darkslateblue=483d8b darkslategray=2f4f4f darkturquoise=00ced1
darkviolet=9400d3 deeppink=ff1493 deepskyblue=00bfff dimgray=696969 dodgerblue=1e90ff
firebrick=b22222 floralwhite=fffaf0 forestgreen=228b22 fuchsia=ff00ff gainsboro=dcdcdc
ghostwhite=f8f8ff gold=ffd700 goldenrod=daa520 gray=808080 green=008000 greenyellow=adff2f
honeydew=f0fff0 hotpink=ff69b4 indianred=cd5c5c indigo=4b0082 ivory=fffff0 khaki=f0e68c
lavender=e6e6fa lavenderblush=fff0f5 lawngreen=7cfc00 lemonchiffon=fffacd lightblue=add8e6
lightcoral=f08080 lightcyan=e0ffff lightgoldenrodyellow=fafad2 lightgray=d3d3d3 lightgreen=90ee90
lightpink=ffb6c1 lightsalmon=ffa07a lightseagreen=20b2aa lightskyblue=87cefa lightslategray=778899
lightsteelblue=b0c4de lightyellow=ffffe0 lime=00ff00 limegreen=32cd32 linen=faf0e6 magenta=ff00ff
maroon=800000 mediumaquamarine=66cdaa mediumblue=0000cd mediumorchid=ba55d3 mediumpurple=9370db
mediumseagreen=3cb371 mediumslateblue=7b68ee mediumspringgreen=00fa9a mediumturquoise=48d1cc
mediumvioletred=c71585 midnightblue=191970 mintcream=f5fffa mistyrose=ffe4e1 moccasin=ffe4b5
navajowhite=ffdead navy=000080 oldlace=fdf5e6 olive=808000 olivedrab=6b8e23 orange=ffa500
orangered=ff4500 orchid=da70d6 palegoldenrod=eee8aa palegreen=98fb98 paleturquoise=afeeee
palevioletred=db7093 papayawhip=ffefd5 peachpuff=ffdab9 peru=cd853f pink=ffc0cb plum=dda0dd
powderblue=b0e0e6 purple=800080 rebeccapurple=663399 red=ff0000 rosybrown=bc8f8f royalblue=4169e1
saddlebrown=8b4513 salmon=fa8072 sandybrown=f4a460 seagreen=2e8b57 seashell=fff5ee sienna=a0522d
silver=c0c0c0 skyblue=87ceeb slateblue=6a5acd slategray=708090 snow=fffafa springgreen=00ff7f
steelblue=4682b4 tan=d2b48c teal=008080 thistle=d8bfd8 tomato=ff6347 turquoise=40e0d0
violet=ee82ee wheat=f5deb3 white=ffffff whitesmoke=f5f5f5 yellow=ffff00 yellowgreen=9acd32
window=ffffff windowtext=000000 canvas=ffffff canvastext=000000 transparent=00000000
"""
_HEX_BY_NAME = dict(entry.split("=") for entry in _NAMES.split())
_HEX = re.compile(r"#?([0-9a-f]{3,4}|[0-9a-f]{6}|[0-9a-f]{8})")
_FUNCTION = re.compile(r"(rgb|hsl)a?\(([^()]{5,100})\)?")
_ARGUMENT = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+))(%?)")
# Per channel, of 255. Luminance would not do: red on an equally dark green is legible.
SMALLEST_VISIBLE_DIFFERENCE = 20


@lru_cache(maxsize=512)
def css_colour(value: str) -> Colour | None:
    """The colour that a lower-case CSS value names; None when it is not understood."""
    if match := _HEX.fullmatch(_HEX_BY_NAME.get(value.replace("grey", "gray"), value)):
        digits = match[1] if len(match[1]) > 4 else "".join(digit * 2 for digit in match[1])
        red, green, blue, alpha = bytes.fromhex(digits.ljust(8, "f"))
        return red, green, blue, alpha / 255
    match = _FUNCTION.fullmatch(value)
    arguments = _ARGUMENT.findall(match[2]) if match else []
    if not match or len(arguments) not in (3, 4):
        return None
    opacity = _fraction(arguments[3], 1) if len(arguments) == 4 else 1
    if match[1] == "rgb":
        r, g, b = (_fraction(argument, 255) for argument in arguments[:3])
    else:
        saturation, lightness = (_fraction(argument, 100) for argument in arguments[1:3])
        r, g, b = colorsys.hls_to_rgb(float(arguments[0][0]) / 360 % 1, lightness, saturation)
    return r * 255, g * 255, b * 255, opacity


@lru_cache(maxsize=512)
def attribute_colour(value: str) -> str:
    """The CSS for a `color` or `bgcolor` attribute, in which browsers accept any string."""
    value = value.strip().lower()
    if value.replace("grey", "gray") in _HEX_BY_NAME or re.fullmatch("#[0-9a-f]{3}", value):
        return value
    digits = value.removeprefix("#")
    # Mail clients disagree about the rest, so nothing is judged against it.
    return "#" + digits if re.fullmatch("[0-9a-f]{6}", digits) else "unknown"


def painted_over(top: Colour | None, under: Colour | None) -> Colour | None:
    """What shows where `top` covers `under`. None stands for an unknown colour or a picture."""
    if top is None or top[3] == 1:
        return top
    if under is None:
        return None
    red, green, blue = (top[i] * top[3] + under[i] * (1 - top[3]) for i in range(3))
    return red, green, blue, 1


def blends_in(text: Colour | None, background: Colour | None, opacity: float) -> bool:
    if text is None:
        return False
    difference = 255.0
    if background is not None:
        difference = max(
            abs(text[0] - background[0]), abs(text[1] - background[1]), abs(text[2] - background[2])
        )
    return difference * text[3] * opacity < SMALLEST_VISIBLE_DIFFERENCE


def _fraction(argument: tuple[str, str], whole: int) -> float:
    number, percent = argument
    return min(1, max(0, float(number) / (100 if percent else whole)))
