"""A batch on dask.distributed. Workers read and write the files themselves, so they must share them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from uuid import uuid4

from ..model.errors import InputError
from .batch import Done, failed, run_case
from .store import Study
from .tasks import Task

try:
    from distributed import Client, Future, KilledWorker, WorkerPlugin, as_completed, get_worker
except ImportError as error:
    raise InputError('A scheduler needs an extra. Install this package again with pip install ".[cluster]".') from error


class _Batch(WorkerPlugin):
    """The scheduler hands a plugin to each worker once, also to those that join later."""

    def __init__(self, study: Study, task: Task, overwrite: bool) -> None:
        self.study, self.task, self.overwrite = study, task, overwrite


def _run(name: str, key: str) -> Done:
    batch = get_worker().plugins[key]
    assert isinstance(batch, _Batch)
    if not Study.exists(batch.study.folder):
        raise InputError(f"A worker cannot see {batch.study.folder}. Put the images and the results on a shared disk.")
    return run_case(batch.study, batch.task, name, batch.overwrite)


def run_on_cluster(address: str, study: Study, task: Task, names: Sequence[str], overwrite: bool) -> Iterator[Done]:
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No scheduler answers at {address}. Start one with `dask scheduler`, or check the address."
        ) from error
    key = f"shapeprior-{uuid4().hex}"
    pending: dict[Future, str] = {}
    with client:
        client.register_plugin(_Batch(study, task, overwrite), name=key)
        try:
            pending = dict(zip(client.map(_run, names, [key] * len(names)), names, strict=True))
            for future in as_completed(pending, loop=client.loop):
                name = pending.pop(future)
                try:
                    yield future.result()
                except KilledWorker:
                    yield failed(study, name, "Every worker that took this case died. Give the workers more memory.")
        finally:
            client.cancel(list(pending))
            with suppress(OSError, ValueError):
                client.unregister_worker_plugin(key)
