"""The viewer's keys. They go to the panel that was opened or used last."""

from contextlib import suppress
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

from napari.utils.key_bindings import coerce_keybinding

# napari leaves these free in every kind of layer, whose own keys would come first.
RUN, ACCEPT, DISCARD, UNDO = "G", "K", "Q", "U"

_turns: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
_clock = count()


def panels_of(viewer: Any) -> list[Any]:
    """The latest first."""
    return sorted(
        (panel for panel in _turns if panel.viewer.layers.events == viewer.layers.events),
        key=lambda panel: -_turns[panel],
    )


def _press(key: str, viewer: Any) -> None:
    if buttons := [actions[key] for panel in panels_of(viewer) if key in (actions := panel.key_actions())]:
        buttons[0].click()


def _handler(key: str) -> Any:
    def shape_prior_key(viewer: Any) -> None:
        _press(key, viewer)

    return shape_prior_key


_HANDLERS = {key: _handler(key) for key in (RUN, ACCEPT, DISCARD, UNDO)}


def claim(panel: Any) -> None:
    _turns[panel] = next(_clock)
    for key, handler in _HANDLERS.items():
        with suppress(ValueError):  # it is bound already, to us or to something of the user's
            panel.viewer.bind_key(key, handler)


def release(panel: Any) -> None:
    if _turns.pop(panel, None) is not None and not panels_of(panel.viewer):
        for key, handler in _HANDLERS.items():
            if panel.viewer.keymap.get(coerce_keybinding(key)) == handler:
                panel.viewer.bind_key(key, None)
