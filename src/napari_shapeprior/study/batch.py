"""Running a task over the cases of a study, here or on a dask.distributed cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Unpack

from ..model.errors import InputError, plain_message
from ..segmentation.api import SegmentOptions
from ..segmentation.prior import Prior
from .records import digest_of, stamp
from .report import write_report
from .store import Study
from .tasks import SegmentTask, Task

_SHARED_OPTIONS = {"shape_weight", "sparsity", "smoothness"}


@dataclass(frozen=True)
class Done:
    """One case's `state` after its turn. It was `computed` unless its result could stay."""

    name: str
    state: str
    computed: bool
    confidence: float | None
    problem: str | None
    error: str | None


def run_case(study: Study, task: Task, name: str, overwrite: bool = False) -> Done:
    """Make one case's result unless it is up to date, edited or accepted. An error fails only this case."""
    computed = False
    try:
        recipe = digest_of(task.recipe(name), [*map(stamp, study.sources(name))], study.noted("frame"))
        if computed := study.state(name, recipe) in ("missing", "failed"):
            study.propose(name, recipe, task.run(study, name), overwrite)
        state, record = study.state(name), study.record(name)
        return Done(name, state, computed, record.confidence, record.problem, None)
    except Exception as error:
        return failed(study, name, plain_message(error), computed)


def failed(study: Study, name: str, message: str, computed: bool = True) -> Done:
    try:
        study.fail(name, message)
    except InputError as error:
        message = message if message == str(error) else f"{message} {error}"
    return Done(name, "failed", computed, None, None, message)


def iter_batch(
    study: Study, task: Task, names: Sequence[str], scheduler: str | None = None, overwrite: bool = False
) -> Iterator[Done]:
    """Yield each case as it ends, and then write the table and the report."""
    if scheduler is None:
        yield from (run_case(study, task, name, overwrite) for name in names)
    else:
        from .cluster import run_on_cluster

        yield from run_on_cluster(scheduler, study, task, names, overwrite)
    write_report(study)


def iter_segment_study(
    study: Study, prior: Prior, *, scheduler: str | None = None, **options: Unpack[SegmentOptions]
) -> Iterator[Done]:
    """Segment every case whose result is missing or out of date, yielding each as it ends.

    `prior` must have images. `scheduler` is the address of a dask.distributed scheduler whose workers see the same
    files. The `options` are `shape_weight`, `sparsity` and `smoothness`, as for `iter_segment`.
    """
    if others := sorted(options.keys() - _SHARED_OPTIONS):
        raise InputError(f"{others[0]} applies to one image. Leave it out for a study.")
    return iter_batch(study, unaided_task(prior, options), study.names, scheduler)


def unaided_task(prior: Prior, options: SegmentOptions, ending: str | None = None) -> SegmentTask:
    if not isinstance(prior, Prior) or not prior.has_images:
        raise InputError("Example masks do not say where the structure is. Learn the prior with the examples' images.")
    return SegmentTask(prior, options, ending=ending)
