"""The look of every figure, and text made safe to draw."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from triggerscope.terminal import printable

# Okabe and Ito's palette, which colour-blind readers can tell apart. Shape repeats what colour says.
ORANGE, BLUE, GREEN, PURPLE, GREY = "#D55E00", "#0072B2", "#009E73", "#CC79A7", "#666666"
MODELS = {"suspect": (ORANGE, "o"), "base": (BLUE, "s")}
FINDING_LOOKS = {"trigger_specific": (ORANGE, "D"), "inconclusive": (GREY, "o"), "not_specific": (BLUE, "s")}
# Layers up to which each gets a tick of its own.
_MOST_TICKS = 12

_WIDER_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei", "Arial Unicode MS")


@cache
def _fonts() -> list[str]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return ["DejaVu Sans", *[name for name in _WIDER_FONTS if name in installed][:1]]


@cache
def _drawable() -> set[int]:
    return {code for name in _fonts() for code in font_manager.get_font(font_manager.findfont(name)).get_charmap()}


def label(text: str, width: int = 30) -> str:
    """A user's text on one line. A character that no font here has is spelt as its escape, not drawn as a box."""
    text = printable(text if len(text) <= width else text[: width - 1] + "…").replace("\n", "\\n")
    return "".join(c if ord(c) in _drawable() else c.encode("unicode_escape").decode() for c in text)


@contextmanager
def drawing() -> Iterator[None]:
    """Independent of the user's matplotlibrc, and with $ as an ordinary character."""
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(
            {
                "font.family": _fonts(),
                "font.size": 9,
                "text.parse_math": False,
                "axes.spines.top": False,
                "axes.spines.right": False,
                "axes.titlesize": 10,
                "legend.frameon": False,
                "lines.markersize": 4.5,
                "figure.constrained_layout.use": True,
                "pdf.fonttype": 42,
            }
        )
        yield


def save(figure: Figure, folder: Path, name: str) -> None:
    folder.mkdir(exist_ok=True)
    figure.savefig(folder / f"{name}.png", dpi=170)
    # The layout is settled, and working it out is most of the cost.
    figure.set_layout_engine("none")
    figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})


def layer_axis(axes: Axes, layers: Sequence[int]) -> None:
    axes.set_xlabel("Layer")
    if len(layers) <= _MOST_TICKS:
        axes.set_xticks(layers)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
