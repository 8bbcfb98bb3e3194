"""shapeprior learn"""

from pathlib import Path

from ..io.files import PRIOR_ENDING, write
from ..segmentation.prior import Prior, iter_learn
from ..study.pairing import listed, read_examples
from .console import Console


def run_learn(
    console: Console, labels: Path, images: Path | None, output: Path, instances: bool, frame: int | None
) -> None:
    console.check_output(output, [PRIOR_ENDING])
    names, drawn, scans, unused = read_examples(labels, images, frame)
    if unused:
        console.warn(f"Left out, because they have no labels: {listed(unused)}.")
    prior: Prior = console.last(iter_learn(drawn, images=scans, names=names, instances=instances))
    write(output, prior)
    suspects = [prior.names[number] for number in prior.suspects]
    if suspects:
        console.warn(f"These examples may be mislabelled: {', '.join(suspects)}.")
    result = {"output": output, "examples": prior.names, "ids": prior.ids, "expected_dice": prior.expected_dice}
    console.finish(f"{prior.summary} Saved {output}.", result | {"suspects": suspects, "unpaired": unused})
