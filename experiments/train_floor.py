"""Trains the shipped floor network: python -m experiments.train_floor --textures FOLDER --cache FILE"""

import re
from pathlib import Path

import click
import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional
from tqdm import trange

from experiments import floor_images
from gmc_ros.perception.floor_network import WEIGHTS, FloorNetwork

BACKBONE = "timm/resnet18.a1_in1k"
BACKBONE_NAMES = [
    (r"^conv1", "stem.0"),
    (r"^bn1", "stem.1"),
    *((f"^layer{stage + 1}", f"stages.{stage}") for stage in range(3)),
    ("conv1", "first.0"),
    ("bn1", "first.1"),
    ("conv2", "second.0"),
    ("bn2", "second.1"),
    ("downsample", "shortcut"),
]
BATCH = 16
EDGE_WEIGHT = 6.0


def with_pretrained_backbone() -> FloorNetwork:
    network = FloorNetwork()
    weights = network.state_dict()
    for name, tensor in load_file(hf_hub_download(BACKBONE, "model.safetensors")).items():
        if not name.startswith(("layer4", "fc")):
            for theirs, ours in BACKBONE_NAMES:
                name = re.sub(theirs, ours, name)
            weights[name] = tensor
    network.load_state_dict(weights)
    return network


def loss(logits: Tensor, floor: Tensor) -> Tensor:
    """Cross-entropy, heavier near the floor's edge, which is what the map is made of."""
    nearby = functional.avg_pool2d(floor[:, None], 5, 1, 2, count_include_pad=False)[:, 0]
    weight = 1 + EDGE_WEIGHT * 4 * nearby * (1 - nearby)
    return functional.binary_cross_entropy_with_logits(logits, floor, weight)


def save(network: FloorNetwork, path: Path) -> None:
    weights = network.state_dict().items()
    save_file({name: (w.half() if w.ndim == 4 else w).contiguous().cpu() for name, w in weights}, path)


@click.command()
@click.option("--textures", type=click.Path(exists=True, path_type=Path), help="Folder of .jpg textures.")
@click.option("--cache", type=Path, required=True, help="The .npy file that keeps the rendered images.")
@click.option("--houses", default=1000, show_default=True)
@click.option("--steps", default=15000, show_default=True)
@click.option("--output", type=Path, default=WEIGHTS)
def main(textures: Path | None, cache: Path, houses: int, steps: int, output: Path) -> None:
    views = floor_images.render(cache, houses, textures)
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    network = with_pretrained_backbone().to(device)
    # The early filters were learned from real photographs; renderings would only narrow them.
    for early in (network.stem, network.stages[0]):
        early.requires_grad_(False).eval()
    decoder = [*network.merges.parameters(), *network.output.parameters()]
    optimizer = torch.optim.AdamW(
        [{"params": list(network.stages[1:].parameters())}, {"params": decoder}], fused=True
    )
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, [1.5e-3, 4e-3], steps, pct_start=0.05)
    average = 0.0
    for step in (progress := trange(1, steps + 1, desc="Training", mininterval=10)):
        chosen = [floor_images.augment(views[index], rng) for index in rng.integers(len(views), size=BATCH)]
        batch = torch.from_numpy(np.array(chosen)).to(device)
        with torch.autocast(device, torch.bfloat16):
            logits = network(batch[..., :3].contiguous())
        error = loss(logits.float(), batch[..., 3] / 255)
        optimizer.zero_grad()
        error.backward()
        optimizer.step()
        schedule.step()
        average += (error.item() - average) / min(step, 100)
        progress.set_postfix(loss=average, refresh=False)
        if step % 500 == 0 or step == steps:
            save(network, output)


if __name__ == "__main__":
    main()
