"""Layers that show a run while it goes on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..kernels.jit import Array
from ..model.grid import Grid


class OnDemand:
    """An array on `grid` that computes only what napari shows, so that streaming a volume costs one slice."""

    def __init__(self, grid: Grid, dtype: Any, render: Callable[[Grid], Any], channels: tuple[int, ...] = ()) -> None:
        self._grid, self._render = grid, render
        self.shape, self.dtype = grid.shape + channels, np.dtype(dtype)
        self.ndim, self.size = len(self.shape), int(np.prod(self.shape))

    def __getitem__(self, key: Any) -> Array:
        key = key if isinstance(key, tuple) else (key,)
        if not all(isinstance(k, int | np.integer) or (isinstance(k, slice) and (k.step or 1) > 0) for k in key):
            return np.asarray(self)[key]
        key += (slice(None),) * (self.ndim - len(key))
        spatial, rest = key[: self._grid.ndim], key[self._grid.ndim :]
        region = tuple(k if isinstance(k, slice) else slice(k, k + 1 or None) for k in spatial)
        shape = tuple(len(range(size)[side]) for size, side in zip(self.shape, region, strict=False))
        if all(shape):
            values = np.asarray(self._render(self._grid.cropped(region)), self.dtype)
        else:
            values = np.empty(shape + self.shape[len(shape) :], self.dtype)
        return values[(*(slice(None) if isinstance(k, slice) else 0 for k in spatial), *rest)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[()], dtype)


@dataclass(frozen=True, eq=False)
class Picture:
    """What one layer should show. `options` apply when it is created, and `settings` are set on it then."""

    kind: str
    name: str
    data: Any
    options: dict[str, Any]
    settings: dict[str, Any] = field(default_factory=dict)


class LiveLayers:
    """The layers that one widget reuses from frame to frame, by role."""

    def __init__(self, viewer: Any) -> None:
        self._viewer = viewer
        self._layers: dict[str, Any] = {}
        self._hidden: dict[str, bool] = {}

    def get(self, role: str) -> Any:
        """The layer for `role`, unless there is none or the user has deleted it."""
        layer = self._layers.get(role)
        return layer if layer is not None and layer in self._viewer.layers else None

    def owns(self, layer: Any) -> bool:
        return layer.metadata.get("shapeprior") == "live"

    def show(self, role: str, picture: Picture) -> None:
        if (layer := self.get(role)) is not None:
            layer.data = picture.data
        elif role not in self._layers:
            shown = {"visible": not self._hidden[role]} if role in self._hidden else {}
            self._layers[role] = self.add(picture, metadata={"shapeprior": "live"}, **shown)

    def add(self, picture: Picture, **options: Any) -> Any:
        with self._keeping_view():
            layer = getattr(self._viewer, f"add_{picture.kind}")(picture.data, name=picture.name, **picture.options | options)
        for name, value in picture.settings.items():
            setattr(layer, name, value)
        return layer

    def remove(self, *roles: str) -> None:
        """Remove these layers, or all. Whether the user had hidden them is kept for the next run."""
        with self._keeping_view():
            for role in roles or list(self._layers):
                if (layer := self.get(role)) is not None:
                    self._hidden[role] = not layer.visible
                    self._viewer.layers.remove(layer)
                self._layers.pop(role, None)

    @contextmanager
    def _keeping_view(self) -> Iterator[None]:
        """Adding a layer selects it, which would take the brush away from the user."""
        layers = self._viewer.layers
        selected = list(layers.selection)
        yield
        layers.selection.clear()
        layers.selection.update(layer for layer in selected if layer in layers)
