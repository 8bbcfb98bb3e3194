"""How a command speaks: results on standard output, and progress and errors on standard error."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self, TypeVar

import typer

from ..model.errors import plain_message
from ..model.progress import follow_to_end
from .interrupts import Interrupts

Item = TypeVar("Item")


def _printable(text: str) -> str:
    """Names come from files, and must not steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


class Console:
    """Within it, any error becomes one line and the exit status 1."""

    def __init__(self, as_json: bool = False, overwrite: bool = False) -> None:
        self._as_json, self.overwrite = as_json, overwrite

    def __enter__(self) -> Self:
        self._interrupts = Interrupts()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._interrupts.close()
        if isinstance(error, Exception) and not isinstance(error, typer.Exit | BrokenPipeError):
            self.warn(f"Error: {(message := plain_message(error))}")
            self.finish("", {"error": message}, ok=False)

    def warn(self, text: str) -> None:
        from tqdm import tqdm

        with tqdm.external_write_mode():
            typer.echo(_printable(text), err=True)

    def finish(self, text: str, result: dict[str, Any], ok: bool = True) -> None:
        if self._as_json or text:
            typer.echo(json.dumps(result, default=str, allow_nan=False) if self._as_json else _printable(text))
        if not ok:
            raise typer.Exit(1)

    def counting(self, items: Iterable[Item], total: int) -> Iterator[Item]:
        from tqdm import tqdm

        return iter(tqdm(self._interrupts.between(items), total=total, unit="case", disable=None, leave=False))

    def last(self, steps: Iterable[Any]) -> Any:
        """Run one of the library's generators to its end, showing its progress."""
        from tqdm import tqdm

        with tqdm(total=100, bar_format="{l_bar}{bar}| {elapsed}", disable=None, leave=False) as bar:
            return follow_to_end(self._interrupts.between(steps), lambda done: bar.update(round(100 * done) - bar.n))

    def check_output(self, path: Path, endings: Iterable[str], *inputs: Path | None) -> None:
        from ..io.files import check_ending
        from ..io.safety import check_output

        check_ending(path, endings, "this output")
        check_output(path, [source for source in inputs if source is not None], self.overwrite)
