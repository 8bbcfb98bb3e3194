"""The prior that the Learn widget holds, for the Segment widget to use."""

from psygnal import Signal

from ..segmentation.prior import Prior


class Shelf:
    changed = Signal()
    prior: Prior | None = None

    def put(self, prior: Prior | None) -> None:
        self.prior = prior
        self.changed.emit()


shelf = Shelf()
