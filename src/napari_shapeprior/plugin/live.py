"""Layers that show a run while it goes on."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from qtpy.QtCore import QObject, QTimer

from . import collector
from .on_demand import OnDemand

RESULT = "result"  # the role of the layer that turns into the result
_MARK = "shapeprior"
_TIDY_MILLISECONDS = 400


@dataclass(frozen=True, eq=False)
class Picture:
    """What one layer should show. It is made with `options`, and then given `settings` and `metadata`."""

    kind: str
    name: str
    data: Any
    options: dict[str, Any]
    settings: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    beneath: bool = False  # the other live layers, which it would hide

    @cached_property
    def levels(self) -> list[Any]:
        return self.data.levels() if isinstance(self.data, OnDemand) else [self.data]

    @property
    def layer_data(self) -> Any:
        return self.levels if len(self.levels) > 1 else self.data

    def fits_layer_of(self, other: "Picture") -> bool:
        ours, theirs = self.options, other.options
        return (
            (self.kind, ours.keys(), len(self.levels)) == (other.kind, theirs.keys(), len(other.levels))
            and (len(self.levels) == 1 or self.data.shape == other.data.shape)
            and all(np.array_equal(ours[key], theirs[key]) for key in ours if key != "colormap")
            and ours.get("colormap") == theirs.get("colormap")
        )


def is_live(layer: Any) -> bool:
    return layer.metadata.get(_MARK) == "live"


def is_result(layer: Any) -> bool:
    return layer.metadata.get(_MARK) == RESULT


class LiveLayers(QObject):
    """The layers of one widget, by role.

    napari is slow to add and remove a layer. So layers are reused from run to run, and those that are no
    longer wanted are hidden at once and removed later, one at a time.
    """

    def __init__(self, viewer: Any, parent: QObject) -> None:
        super().__init__(parent)
        self._viewer = viewer
        self._layers: dict[str, tuple[Any, Picture]] = {}
        self._retired: dict[str, float] = {}  # the opacity that each had
        self._tidier = QTimer(self)
        self._tidier.timeout.connect(self._tidy_one)

    def _layer(self, role: str) -> Any:
        """The layer for `role`, unless there is none or the user has deleted it."""
        layer = self._layers[role][0] if role in self._layers else None
        return layer if layer is not None and layer in self._viewer.layers else None

    def in_use(self, role: str) -> bool:
        return role in self._layers and role not in self._retired

    def show(self, role: str, picture: Picture) -> None:
        layer = self._layer(role)
        if self.in_use(role):
            if layer is not None:  # one that the user deletes stays away for the rest of the run
                self._update(role, picture)
            return
        opacity = self._retired.pop(role, None)
        if layer is None or not picture.fits_layer_of(self._layers[role][1]):
            if layer is not None:  # it stays retired, under another role and name
                spare = f"{role} {id(layer)}"
                layer.name, self._layers[spare], self._retired[spare] = "unused", self._layers[role], 1
            self._layers[role] = None, picture  # adding a layer moves the sliders, which may ask for this one again
            self._layers[role] = self._add(picture, {_MARK: "live"}), picture
        else:
            self._update(role, picture)
            for name, value in ({"name": picture.name} | picture.settings | {"opacity": opacity}).items():
                setattr(layer, name, value)

    def _update(self, role: str, picture: Picture) -> None:
        layer, shown = self._layers[role]
        alike = len({(type(one.data), one.data.shape, one.data.dtype) for one in (shown, picture)}) == 1
        # New data would make napari work out every layer's extent again, which costs more than the drawing.
        if alike and isinstance(shown.data, OnDemand):
            for old, new in zip(shown.levels, picture.levels, strict=True):
                old.become(new)
        elif alike and picture.kind == "vectors":
            layer.data[:] = picture.data
        elif shown.data is not picture.data:
            layer.data, self._layers[role] = picture.layer_data, (layer, picture)
            return
        layer.refresh(thumbnail=False, extent=False, highlight=False)

    def must_add(self, role: str, picture: Picture) -> bool:
        """Whether showing it takes a new layer, which holds the window up for some hundredths of a second."""
        if self.in_use(role):
            return False
        return self._layer(role) is None or not picture.fits_layer_of(self._layers[role][1])

    def keep(self, picture: Picture) -> None:
        """Give the user an ordinary layer, which no later run touches."""
        layer, metadata = self._layer(RESULT), picture.metadata | {_MARK: RESULT}
        if layer is None or not picture.fits_layer_of(self._layers[RESULT][1]):
            self.retire(RESULT)
            self._add(picture, metadata)
            return
        del self._layers[RESULT]
        layer.metadata, layer.opacity = metadata, self._retired.pop(RESULT, layer.opacity)
        for name, value in ({"data": picture.data, "name": picture.name, "visible": True} | picture.settings).items():
            setattr(layer, name, value)

    def retire(self, *roles: str, tidy: bool = True) -> None:
        """Hide these layers, or all. Unless they are shown again first, `tidy` removes them."""
        for role in [role for role in roles or self._layers if self.in_use(role)]:
            layer = self._layer(role)
            self._retired[role] = 1 if layer is None else layer.opacity
            if layer is not None:
                # napari 0.10 crashes if `visible` is turned off and any layer is removed before the next paint.
                layer.opacity = 0
        self.tidy() if tidy else self._tidier.stop()

    def tidy(self) -> None:
        self._tidier.start(_TIDY_MILLISECONDS)

    def remove_retired(self) -> None:
        while self._retired:
            self._tidy_one()

    def _tidy_one(self) -> None:
        if self._retired:
            self._remove(self._retired.popitem()[0])
        if not self._retired:
            self._tidier.stop()
        if not self._layers:
            collector.restore()

    def _remove(self, role: str) -> None:
        if (layer := self._layer(role)) is not None:
            with self._keeping_selection():
                self._viewer.layers.remove(layer)
        self._layers.pop(role, None)

    def _add(self, picture: Picture, metadata: dict[str, Any]) -> Any:
        layers, add = self._viewer.layers, getattr(self._viewer, f"add_{picture.kind}")
        overlays = [layers.index(layer) for role in self._layers if (layer := self._layer(role)) is not None]
        # Unheard, the change of selection and its undoing do not make napari swap the layer controls twice.
        with layers.selection.events.blocker_all(), self._keeping_selection():
            layer = add(picture.layer_data, name=picture.name, metadata=metadata, **picture.options)
            if overlays and picture.beneath:
                layers.move(len(layers) - 1, min(overlays))
        for name, value in picture.settings.items():
            setattr(layer, name, value)
        return layer

    @contextmanager
    def _keeping_selection(self) -> Iterator[None]:
        """Adding a layer selects it, which would take the brush away from the user."""
        layers = self._viewer.layers
        selected = list(layers.selection)
        yield
        if (kept := [layer for layer in selected if layer in layers]) != list(layers.selection):
            layers.selection.clear()
            layers.selection.update(kept)
