"""Make the pictures in docs/images from the sample data, with the mouse and the keys.

xvfb-run -a -s "-screen 0 1600x1000x24" python scripts/screenshots.py
"""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari
import numpy as np
from PIL import Image
from scipy import ndimage

import napari_shapeprior as sp
from napari_shapeprior.plugin.annotate_widget import ALIKE
from napari_shapeprior.plugin.shelf import shelf
from napari_shapeprior.samples import grains, movie, occluded_structure

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))
from hands import PLUGIN, RIGHT, Hands, pause  # noqa: E402

FOLDER = ROOT / "docs" / "images"


def window(viewer: Any) -> Image.Image:
    return Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)).convert("RGB")


def on_sample(viewer: Any, sample: str, title: str) -> Hands:
    viewer.open_sample(PLUGIN, sample)
    return Hands(viewer, title)


def segment(viewer: Any) -> None:
    on_sample(viewer, "structure_2d", "Segment with shape prior").key("G")


def register(viewer: Any) -> None:
    on_sample(viewer, "pair", "Register").key("G")


def first_outline(viewer: Any) -> None:
    on_sample(viewer, "grains", "Annotate").box(grains().truth == 1)


def correcting(viewer: Any) -> None:
    sample = occluded_structure()
    viewer.add_image(sample.image, name="structure")
    hands = Hands(viewer, "Annotate")
    hands.box(sample.truth)
    hands.drag((52, 124), (92, 115), (96, 119), (55, 129))
    hands.drag((42, 36), (64, 44), (42, 50), (58, 56), (41, 64), (50, 69), (41, 79), button=RIGHT)


def slices(viewer: Any) -> None:
    hands = on_sample(viewer, "movie", "Annotate")
    hands.widget.one_slice.value = True
    viewer.dims.set_point(0, 0)
    hands.box(movie().truth[0] == 1)
    hands.press(hands.widget.slice_buttons[2])
    viewer.dims.set_point(0, 12)


def many_alike(viewer: Any) -> None:
    """Also the README's animation."""
    hands, truth, frames = on_sample(viewer, "grains", "Annotate"), grains().truth, []

    def film(milliseconds: int) -> None:
        frames.append((window(viewer).resize((960, 576), Image.Resampling.LANCZOS), milliseconds))

    hands.widget.kind.value = ALIKE
    for label in 1, 2, 3:
        index = np.argwhere(truth == label)
        hands.drag(*np.linspace(index.min(0) - 1.5, index.max(0) + 1.5, 4), each=lambda: film(120))
        film(500)
        hands.key("K")
        film(400)
    hands.press(hands.widget.tools["Click"])
    for centre in ndimage.center_of_mass(truth > 0, truth, range(4, 20)):
        hands.click(centre)
        film(250)
    film(2000)
    palette = frames[-1][0].quantize(96)
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image, _ in frames)
    first.save(
        FOLDER / "annotate.gif", save_all=True, append_images=rest, duration=[time for _, time in frames], loop=0
    )


def study(viewer: Any) -> None:
    Path("scans").mkdir()
    for seed in range(8):
        sp.write(f"scans/case {seed + 1}.nii.gz", occluded_structure(seed=seed).image)
    hands = Hands(viewer, "Study")
    hands.widget.images.line_edit.value = "scans"
    hands.press(hands.widget.open_button)
    hands.widget.inputs()[-1].data_setitem(np.nonzero(occluded_structure(seed=0).truth), 1)
    hands.key("K")
    hands.key("K")


def results(viewer: Any) -> None:
    truth = grains(3).truth
    reference = viewer.add_labels(np.roll(truth, 1, 1), name="reference", scale=(0.5,) * 3, units="µm")
    labels = viewer.add_labels(truth, name="grains", scale=(0.5,) * 3, units="µm")
    hands = Hands(viewer, "Measure")
    hands.widget.reference.value = reference
    hands.press(hands.widget.surface_button)
    hands.key("G")
    labels.visible = reference.visible = False
    viewer.dims.ndisplay = 3


def shoot(scene: Callable[[Any], None]) -> None:
    shelf.put(None)
    viewer = napari.Viewer()
    scene(viewer)
    pause(1500)
    window(viewer).quantize(200, dither=Image.Dither.NONE).save(
        FOLDER / f"{scene.__name__.replace('_', '-')}.png", optimize=True
    )
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for scene in segment, register, first_outline, correcting, slices, many_alike, study, results:
            shoot(scene)
