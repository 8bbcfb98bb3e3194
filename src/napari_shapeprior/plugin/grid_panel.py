"""A panel whose frames may carry a deformation, which it draws as a grid in the displayed plane."""

from typing import Any, TypeGuard

from ..model.transform import Transform
from .grid_lines import displayed_plane, grid_lines
from .layers import Source
from .live import Picture
from .panel import Frame, Panel


def _bends(transform: Transform | None) -> TypeGuard[Transform]:
    return transform is not None and transform.matrix is None


class GridPanel(Panel):
    def __init__(self, viewer: Any) -> None:
        super().__init__(viewer)
        self._beneath: tuple[Any, Source] | None = None
        self._transform: Transform | None = None

    def draw_grids_on(self, layer: Any, source: Source) -> None:
        self._beneath, self._transform = (layer, source), None

    def subscriptions(self) -> list[tuple[Any, Any]]:
        events = self.viewer.dims.events
        return super().subscriptions() + [
            (event, self._show_grid) for event in (events.point, events.order, events.ndisplay)
        ]

    def draw(self, frame: Frame) -> None:
        # The grid comes last, to lie on top, and its layer is added in a turn of its own.
        others_ready = super().has_layers_for(frame)
        grid_is_new = _bends(frame.transform) and self._beneath is not None and not self.live.in_use("grid")
        if self._blank or not (others_ready and grid_is_new):
            super().draw(frame)
        if others_ready:
            self._transform = frame.transform
            self._show_grid()

    def has_layers_for(self, frame: Frame) -> bool:
        return super().has_layers_for(frame) and (
            not _bends(frame.transform) or self.live.in_use("grid") or frame.transform is self._transform
        )

    def clear(self) -> None:
        self._transform = None
        super().clear()

    def _show_grid(self, _: Any = None) -> None:
        if not _bends(self._transform) or self._beneath is None:
            return
        layer, source = self._beneath
        shape = source.volume.grid.shape
        plane = displayed_plane(self.viewer, layer, len(shape))
        if plane is not None and source.level:
            plane = plane[0], plane[1] * shape[plane[0]] // layer.level_shapes[0][plane[0] - 3]
        look = {"vector_style": "line", "edge_color": "cyan", "edge_width": max(shape) / 500, "opacity": 0.6}
        lines = grid_lines(self._transform, plane)
        self.live.show("grid", Picture("vectors", "deformation grid", lines, source.placement | look))
