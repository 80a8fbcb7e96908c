"""Reading back what a plot drew."""

import io

import numpy as np
from matplotlib.patches import StepPatch
from matplotlib.text import Text

AWKWARD = ["$a^$", "_hidden", r"\frac{", "<b>&"]


def saved(picture, form="png"):
    file = io.BytesIO()
    picture.figure.savefig(file, format=form, dpi=50)
    return file.getvalue()


def texts(picture):
    """After drawing, which fails if a label is read as mathematics."""
    saved(picture)
    return [text.get_text() for text in picture.figure.findobj(Text) if text.get_visible()]


def line(ax, label):
    [found] = [each for each in ax.lines if each.get_label() == label]
    return np.asarray(found.get_xdata(), float), np.asarray(found.get_ydata(), float)


def histogram(ax):
    """Heights and edges."""
    return next(patch for patch in ax.patches if isinstance(patch, StepPatch)).get_data()[:2]
