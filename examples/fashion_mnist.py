"""Trains a convolutional network, or a quicker MLP, to classify the clothes of Fashion-MNIST.

It prints the accuracy on the test images, and fails if a full run misses the mark. It needs tqdm, matplotlib
and the data, which Debian and Ubuntu have as the package dataset-fashion-mnist.
"""

import argparse
import gzip
import itertools
import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rondo
from matplotlib.figure import Figure
from numpy.typing import NDArray
from rondo import Tensor, nn
from rondo.nn import functional as F
from rondo.utils.data import DataLoader, TensorDataset
from tqdm import tqdm

BATCH = 100
PIXEL_MEAN, PIXEL_DEVIATION = 0.286, 0.353  # Of the training images, from 0 to 1.
REPORT_EVERY = 10  # Reading the loss waits for the device, so it is summed there in between.


def cnn() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 32, 5, padding=2),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(32, 64, 5, padding=2),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(64 * 7 * 7, 1024),
        nn.ReLU(),
        nn.Dropout(0.4),
        nn.Linear(1024, 10),
    )


def mlp() -> nn.Module:
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(28 * 28, 256),
        nn.ReLU(),
        nn.Linear(256, 128),
        nn.ReLU(),
        nn.Linear(128, 100),
        nn.ReLU(),
        nn.Linear(100, 10),
    )


@dataclass(frozen=True)
class Recipe:
    model: Callable[[], nn.Module]
    steps: int
    lr: float
    mark: float  # The data set's authors list 91.6% and 88.33% for these two networks.


RECIPES = {
    "cnn": Recipe(cnn, steps=2400, lr=2e-3, mark=0.905),
    "mlp": Recipe(mlp, steps=6000, lr=2e-3, mark=0.8833),
}


def read_idx(path: Path, *item_shape: int) -> NDArray[np.uint8]:
    """An IDX file is four bytes for its type and rank, four for each size, and then the elements."""
    try:
        content = gzip.decompress(path.read_bytes())
        return np.frombuffer(content, np.uint8, offset=8 + 4 * len(item_shape)).reshape(-1, *item_shape)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        sys.exit(
            f"cannot read {path}: {error}\n"
            "Run `apt install dataset-fashion-mnist`, or give --data the folder with its four .gz files."
        )


def load(folder: Path, split: str) -> TensorDataset:
    """The images stay bytes, and the whole set stays on the device."""
    images = read_idx(folder / f"{split}-images-idx3-ubyte.gz", 28, 28)
    labels = read_idx(folder / f"{split}-labels-idx1-ubyte.gz")
    return TensorDataset(rondo.tensor(images[:, None]), rondo.tensor(labels.astype(np.int64)))


def standardize(images: Tensor) -> Tensor:
    return (images.float() / 255 - PIXEL_MEAN) / PIXEL_DEVIATION


def train(model: nn.Module, data: TensorDataset, steps: int, lr: float) -> dict[int, float]:
    """Returns the mean loss of the steps up to each report."""
    optimizer = rondo.optim.AdamW(model.parameters(), lr, weight_decay=0.05)
    schedule = rondo.optim.lr_scheduler.OneCycleLR(optimizer, lr, total_steps=steps)
    loss_sum = rondo.zeros(())

    @rondo.compile
    def step(images: Tensor, labels: Tensor) -> None:
        loss = F.cross_entropy(model(standardize(images)), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        loss_sum.add_(loss.detach())

    model.train()
    loader = DataLoader(data, BATCH, shuffle=True, drop_last=True)
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    losses = {}
    for done in (progress := tqdm(range(1, steps + 1), "training", unit="step")):
        step(*next(batches))
        if done % REPORT_EVERY == 0:
            losses[done] = loss_sum.item() / REPORT_EVERY
            loss_sum.zero_()
            progress.set_postfix(loss=f"{losses[done]:.3f}", refresh=False)
    return losses


@rondo.no_grad()
def evaluate(model: nn.Module, data: TensorDataset) -> float:
    @rondo.compile
    def count_right(images: Tensor, labels: Tensor) -> Tensor:
        logits: Tensor = model(standardize(images))
        return (logits.argmax(1) == labels).sum()

    model.eval()
    return sum(int(count_right(*batch)) for batch in DataLoader(data, BATCH)) / len(data)


def plot(losses: dict[int, float], title: str, path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(list(losses), list(losses.values()))
    axes.set(title=title, xlabel=f"step ({BATCH} images each)", ylabel="training loss (nats)", ylim=(0, None))
    axes.grid(alpha=0.3)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", choices=RECIPES, default="cnn")
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--steps", type=int, help="a run shorter than the default is not held to the mark")
    parser.add_argument("--lr", type=float, help="the peak learning rate")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", type=Path, default=Path("fashion_mnist.png"), help="where to plot the loss")
    args = parser.parse_args()
    recipe = RECIPES[args.model]
    steps = recipe.steps if args.steps is None else args.steps
    if steps < REPORT_EVERY:
        parser.error(f"--steps must be at least {REPORT_EVERY}")

    training, test = load(args.data, "train"), load(args.data, "t10k")
    rondo.manual_seed(args.seed)
    model = recipe.model()
    losses = train(model, training, steps, recipe.lr if args.lr is None else args.lr)
    accuracy = evaluate(model, test)

    print(f"test accuracy: {accuracy:.2%} (mark: {recipe.mark:.2%} after {recipe.steps} steps)")
    plot(losses, f"Fashion-MNIST, {args.model.upper()}: {accuracy:.2%} of the test images right", args.plot)
    if steps >= recipe.steps and accuracy < recipe.mark:
        sys.exit("the accuracy misses its mark")


if __name__ == "__main__":
    main()
