"""Makes the clean data that ships for adaptation: python -m experiments.vision.references"""

import numpy as np
import torch

from experiments.floor.renders import FIRST_HOUSE, close_up, random_view
from experiments.vision.map_quality import true_poses
from gmc_ros.adaptation.moda.maps import RUN, ego_maps, global_maps, projection
from gmc_ros.adaptation.moda.style import CLEAN_MAPS
from gmc_ros.adaptation.vision.rehearsal import RENDERINGS
from gmc_ros.geometry import se2
from gmc_ros.mapping.ego_maps import ego_map
from gmc_ros.perception.floor_edge import FloorEdge
from gmc_ros.perception.sensing import compress
from gmc_ros.perception.vision import shrink
from sim_bridge.embedded import EmbeddedWorld
from sim_bridge.houses import make_house
from sim_bridge.robot import LOCOBOT_CAMERA, Robot, open_world
from sim_bridge.walks import walk

HOUSES, STEPS = 10, 50
REHEARSED_HOUSES = 125


def draw_clean_maps() -> None:
    """What MoDA restyles towards."""
    egos, wholes = [], []
    for seed in range(FIRST_HOUSE, FIRST_HOUSE + HOUSES):
        world = open_world(str(seed))
        poses = true_poses(walk(Robot(world, seed), np.random.default_rng(seed), STEPS, "scan"))
        floors = np.array(
            [shrink(world.labelled_color(p, LOCOBOT_CAMERA)[1].astype(np.float32)) for p in poses]
        )
        some = torch.tensor(floors[::3])
        egos.append(ego_maps(some, projection(LOCOBOT_CAMERA).expand(len(some), -1, -1, -1)))
        views = [FloorEdge.from_probability(floor, LOCOBOT_CAMERA).view() for floor in floors[1:]]
        maps = torch.tensor(np.array([ego_map(view) for view in views])) / 255
        steps = torch.tensor(se2.between(poses[:-1], poses[1:]), dtype=torch.float32)
        wholes += [
            global_maps(maps[i : i + RUN], steps[i : i + RUN])[-1:] for i in range(0, len(steps) - RUN, 4)
        ]
    ego, whole = ((255 * torch.cat(each)).round().byte().numpy() for each in (egos, wholes))
    np.savez_compressed(CLEAN_MAPS, allow_pickle=False, ego=ego, **{"global": whole})


def render_rehearsal() -> None:
    """From houses with drawn textures only, as one tall JPEG."""
    rng = np.random.default_rng(0)
    worlds = (EmbeddedWorld(make_house(FIRST_HOUSE + index, crowding=2)) for index in range(REHEARSED_HOUSES))
    # Without close-ups, it learns that the bottom of any grainy picture is floor.
    views = np.concatenate(
        [
            [*(random_view(world, rng, low_share=1) for _ in range(3)), close_up(world, rng)]
            for world in worlds
        ]
    )
    jpeg = np.frombuffer(compress(np.vstack(list(views[..., :3]))), np.uint8)
    np.savez_compressed(RENDERINGS, jpeg=jpeg, floors=views[..., 3])


if __name__ == "__main__":
    draw_clean_maps()
    render_rehearsal()
