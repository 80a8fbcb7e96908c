"""Run every example, and save its picture in docs/images, with the README's beside them."""

import io
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

ROOT = Path(__file__).parents[1]
DPI = 100
COLOURS = 128  # a palette makes the files a third of the size


def save(name):
    raw = io.BytesIO()
    plt.savefig(raw, dpi=DPI)
    plt.close("all")
    image = Image.open(raw).convert("RGB").quantize(COLOURS, Image.Quantize.MAXCOVERAGE, kmeans=2)
    image.save(ROOT / "docs" / "images" / f"{name}.png", optimize=True)


def draw_banner(examples):
    figure = plt.figure(figsize=(12, 3.7), layout="constrained")
    left, middle, right = figure.add_gridspec(1, 3, width_ratios=[1.05, 1, 1.3])
    draws = examples["ripple"]["gibbs"]
    relief = draws.plot("surface", ax=figure.add_subplot(left, projection="3d"))
    relief.set_box_aspect((1, 1, 0.55), zoom=1.22)
    relief.set_axis_off()
    relief.set_title("sin(x² + y²) + 1", fontsize="medium")
    draws.plot("path", steps=10, ax=figure.add_subplot(middle))
    examples["rejection"]["sampler"].plot("hits", points=4000, ax=figure.add_subplot(right))


def main():
    plt.switch_backend("agg")
    plt.show = lambda: None
    examples = {}
    for script in sorted((ROOT / "examples").glob("*.py")):
        print(f"\n{script.name}")
        names = examples[script.stem] = runpy.run_path(str(script), run_name="__main__")
        if not plt.get_fignums():
            names["draws"].plot(names=["mu", "tau", "z[0]"])
        save(script.stem)
    draw_banner(examples)
    save("readme")


if __name__ == "__main__":
    main()
