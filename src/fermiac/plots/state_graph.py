"""A small chain as circles and arrows."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, FancyArrowPatch
from matplotlib.path import Path

from fermiac.errors import InputError
from fermiac.markov import MarkovChain
from fermiac.markov.common import dense
from fermiac.plots import canvas
from fermiac.plots.canvas import BLUE, INK, PALE

MOST_STATES = 30
_MOST_LABELLED = 40  # arrows
_LONGEST_ROW = 8
_RADIUS = 0.21  # neighbouring states are 1 apart; places are complex numbers
_LOOP = 0.62  # how far a loop and its label reach from the centre


def graph(chain: MarkovChain, *, ax: Any = None) -> Axes:
    """Arrows thicken with probability. Transient states are hollow, and absorbing ones ringed."""
    size = chain.matrix.shape[0]
    if size > MOST_STATES:
        raise InputError(
            f"a graph of {size:,} states can't be read (the limit is {MOST_STATES}); "
            "use kind='matrix'"
        )
    matrix = dense(chain.matrix)
    moves = np.argwhere(matrix)
    places, outward = _layout(size, moves)
    rims = (places[:, None] + (_RADIUS + 0.12) * np.array([1, 1j, -1, -1j])).ravel()
    loops = (places + _LOOP * outward)[np.diag(matrix) > 0]
    extent = np.r_[rims, loops + 0.12, loops - 0.12]
    width, height = np.ptp(extent.real), np.ptp(extent.imag)
    inches = min(2.0, 9 / width, 7.5 / height)
    each = canvas.panel(ax, (inches * width, inches * height))
    each.set(xlim=(extent.real.min(), extent.real.max()), aspect="equal")
    each.set(ylim=(extent.imag.min(), extent.imag.max()))
    each.set_axis_off()
    # Text is sized in points, so it must know how many make one unit.
    unit = min(each.bbox.width / width, each.bbox.height / height) * 72 / each.figure.dpi
    font = float(np.clip(unit / 10, 6, 10))

    transient = set(chain.transient)
    texts = [textwrap.wrap(canvas.short(state, 24), 9) or [""] for state in chain.states]
    widest = max(max(0.62 * len(line), 1.25 * len(lines)) for lines in texts for line in lines)
    name: dict[str, Any] = {"ha": "center", "va": "center", "color": INK, "zorder": 4}
    for i, (state, place) in enumerate(zip(chain.states, places, strict=True)):
        centre, fill = (place.real, place.imag), "white" if state in transient else PALE
        each.add_patch(Circle(centre, _RADIUS, fc=fill, ec=BLUE, lw=1.2, zorder=3))
        if np.count_nonzero(matrix[i]) == 1 and matrix[i, i]:
            each.add_patch(Circle(centre, 0.87 * _RADIUS, fill=False, ec=BLUE, lw=0.8, zorder=3))
        fontsize = min(1.25 * font, 1.9 * _RADIUS * unit / widest)
        each.annotate("\n".join(texts[i]), centre, fontsize=fontsize, **name, **canvas.AS_TEXT)

    curves = [
        _loop(places[i], outward[i])
        if i == j
        else _arc(places[i], places[j], matrix[j, i] > 0, places)
        for i, j in moves
    ]
    chances = matrix[matrix > 0]
    for curve, chance in zip(curves, chances, strict=True):
        codes = [Path.CURVE4] * 3 if len(curve) == 4 else [Path.CURVE3] * 2
        line = Path(np.c_[curve.real, curve.imag], [Path.MOVETO, *codes])
        style: dict[str, Any] = {"lw": (0.5 + 1.5 * chance) * font / 10, "color": "#444444"}
        each.add_patch(
            FancyArrowPatch(path=line, arrowstyle="-|>", mutation_scale=1.3 * font, **style)
        )
    if len(moves) <= _MOST_LABELLED:
        box = {"boxstyle": "round,pad=0.1", "fc": "white", "ec": "none"}
        digits, font = (3, font) if len(moves) <= 12 else (2, 0.85 * font)
        for spot, chance in zip(_spots(curves, font / unit), chances, strict=True):
            text = _chance(chance, digits)
            each.text(spot.real, spot.imag, text, fontsize=font, bbox=box, **name)
    return each


def _chance(p: float, digits: int) -> str:
    """A chance just short of 1 doesn't read as certainty."""
    text = f"{p:.{digits}g}"
    return f"1 − {1 - p:.1g}" if text == "1" and p < 1 - 1e-15 else text


def _layout(size: int, moves: Any) -> tuple[Any, Any]:
    """Each state's place, and the direction of its loop: a row if moves are to neighbours only."""
    if size <= _LONGEST_ROW and abs(moves[:, 0] - moves[:, 1]).max() <= 1:
        return np.arange(size) + 0j, np.full(size, 1j)
    outward = 1j * np.exp(-2j * np.pi * (np.arange(size) - (size % 2 == 0) / 2) / size)
    spacing = np.clip(0.5 + 0.28 * len(moves) / size, 1.3 if size <= 4 else 1, 1.8)
    return outward * spacing / (2 * np.sin(np.pi / size)), outward


def _loop(place: complex, direction: complex) -> Any:
    """The control points of a cubic curve."""
    sides = np.exp(0.45j * np.array([1, 1.15, -1.15, -1]))
    return place + direction * sides * _RADIUS * np.array([1, 2.7, 2.7, 1])


def _arc(start: complex, end: complex, two_way: bool, places: Any) -> Any:
    """Those of a quadratic curve between two rims, which keeps clear of other states."""
    control = (start + end) / 2
    if (nearest := abs(places - control).min()) < 0.45:
        control *= 1 - (1.1 - 2 * nearest) / abs(control)
    control += 0.2j * (end - start) / abs(end - start) * two_way
    first, last = (p + _RADIUS * (control - p) / abs(control - p) for p in (start, end))
    return np.array([first, control, last])


def _spots(curves: list[Any], height: float) -> list[complex]:
    """For each label, the place on its arrow that is farthest from other labels and arrows."""
    t = np.linspace(0.15, 0.75, 25)[:, None]
    along = np.c_[(1 - t) ** 2, 2 * t * (1 - t), t**2]
    options = []
    for curve in curves:
        if len(curve) == 3:
            options.append(along @ curve)
        else:
            out = curve[1:3].mean() - curve[[0, 3]].mean()
            gap = height * (0.7 + 0.9 * abs(out.real / abs(out)))
            options.append(np.full(len(t), curve @ [1, 3, 3, 1] / 8 + gap * out / abs(out)))

    def room(spots: Any, others: Any) -> Any:
        gaps = (spots[:, None] - np.ravel(others)) / height
        return np.maximum(abs(gaps.real) / 2.8, abs(gaps.imag) / 1.3).min(axis=1, initial=1.2)

    spots = [option[14] for option in options]
    for i in [*range(len(curves))] * 3:
        labels, arrows = np.delete(spots, i), np.delete(options, i, axis=0)
        score = 3 * room(options[i], labels) + np.minimum(room(options[i], arrows), 0.6)
        spots[i] = options[i][np.argmax(score - 0.3 * abs(t[:, 0] - 0.5))]
    return spots
