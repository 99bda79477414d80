"""Our visual adaptation: the network learns to see in one picture what motion and many views reveal."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from gmc_ros.adaptation.fit import Progress, adapt
from gmc_ros.adaptation.vision.clips import Clip, cut_clips
from gmc_ros.adaptation.vision.consensus import consensus, labels_of
from gmc_ros.adaptation.vision.exam import Exam, Sight, set_aside
from gmc_ros.adaptation.vision.planes import motion_evidence
from gmc_ros.adaptation.vision.rehearsal import Draw, Rehearsal
from gmc_ros.device import train_on
from gmc_ros.localization.calibration import Calibration
from gmc_ros.perception.body_mask import hidden
from gmc_ros.perception.sensing import perceived_again
from gmc_ros.perception.vision import Vision, shipped_vision
from gmc_ros.record import Record
from gmc_ros.threads import side_by_side

GOOD_ENOUGH = 0.8  # agreement above which training is not tried, unless the camera is noisy
BATCH = 8
# Steps and peak rate. Noise needs less than a strange place does, and more would make it forget other rooms.
DENOISING, REFINING, RELEARNING = (130, 6e-4), (80, 3e-4), (200, 1e-3)


def teach(
    records: Sequence[Record], calibration: Calibration, device: str = "cpu", progress: Progress = iter
) -> Sight:
    """`calibration` should already correct the wheels, as it is metric motion that teaches."""
    sections, held_out = set_aside(cut_clips(records))
    if not held_out:
        return Sight(calibration.vision, False, "")
    exam, rehearsal = Exam(held_out, calibration), Rehearsal.of(sections)
    marks = exam.marks()
    best, sight = max(marks, key=marks.__getitem__), Sight.best(marks, calibration.vision)
    new_noise = rehearsal.is_noisy and not best
    if (sight.adopted or marks[best].agreement >= GOOD_ENOUGH) and not new_noise:
        return sight

    from gmc_ros.adaptation.vision.tuning import taught  # PyTorch is loaded only once it is needed

    def trained(vision: Vision, own: Draw, schedule: tuple[int, float]) -> tuple[Vision, str]:
        sources = [own, rehearsal.draw] * (BATCH // 2)
        return train_on(device, lambda device: taught(vision, sources, *schedule, device, progress))

    vision = best or shipped_vision()
    if new_noise:
        # Noise hides the motion's evidence and spoils the views' votes, so it is learned away first.
        vision, _ = trained(vision, rehearsal.draw, DENOISING)
        vision, where = trained(vision, _lessons(vision, sections, calibration), REFINING)
        # So many renderings make it forget real floors, of which its mean with the shipped one keeps more.
        sight = exam.decide(vision, vision.halfway_to(shipped_vision()))
    else:
        vision, _ = trained(vision, _lessons(vision, sections, calibration), RELEARNING)
        # The wheels were calibrated with the old vision.
        calibration = adapt([perceived_again(record, vision) for record in records], calibration).calibration
        vision, where = trained(vision, _lessons(vision, sections, calibration), RELEARNING)
        sight = Exam(held_out, calibration).decide(vision)
    return replace(sight, verdict=f"{sight.verdict} {where}")


def _lessons(vision: Vision, sections: list[Record], calibration: Calibration) -> Draw:
    def labelled(section: Record) -> list[tuple[np.ndarray, ...]]:
        clip = Clip.of(section, calibration)
        floors = vision.floor_probabilities(clip.images)
        targets, weights = labels_of(floors, consensus(clip, floors, motion_evidence(clip)))
        return list(
            zip(clip.images, targets, weights * ~hidden(clip.cameras[0], floors.shape[1:]), strict=True)
        )

    lessons = list(chain.from_iterable(side_by_side(labelled, sections)))
    return lambda rng: lessons[rng.integers(len(lessons))]
