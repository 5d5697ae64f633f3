"""Trains a causal transformer, an LSTM or a minGRU on sequences whose entropy is known.

Each of eight symbols is, with probability 0.9, a fixed permutation of the one three back, and otherwise any of
the other seven. A good model's held-out loss comes close to the entropy, and only one that sees the future gets
below it. The model is then tuned to another permutation with LoRA, and decoded token by token from its cache.

It prints each figure beside its mark, and fails if a full run misses one. It needs tqdm and matplotlib.
"""

import argparse
import math
import sys
from collections.abc import Callable, Sequence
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

SYMBOLS, LAG, NOISE = 8, 3, 0.1
ENTROPY = -(1 - NOISE) * math.log(1 - NOISE) - NOISE * math.log(NOISE / (SYMBOLS - 1))
LOSS_MARK, CACHE_MARK = 0.02, 1e-3

CONTEXT, WIDTH, HEADS, LAYERS = 32, 32, 2, 2
BATCH, HELD_OUT = 32, 2048  # Sequences. The held-out loss has a standard error of 0.005.
REPORT_EVERY = 20  # Reading the loss waits for the device, so it is summed there in between.

# Takes one token, as [BATCH, 1, WIDTH], and remembers those before it in tensors on the device.
Decoder = Callable[[Tensor], Tensor]


def sample(permutation: NDArray[np.int64], count: int, random: np.random.Generator) -> TensorDataset:
    """Sequences of CONTEXT + 1 symbols, of which the first LAG are uniform."""
    symbols = random.integers(SYMBOLS, size=(CONTEXT + 1, count))
    for t in range(LAG, CONTEXT + 1):
        error = (random.random(count) < NOISE) * random.integers(1, SYMBOLS, count)
        symbols[t] = (permutation[symbols[t - LAG]] + error) % SYMBOLS
    return TensorDataset(rondo.tensor(symbols.T))


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.rope = nn.RoPE(WIDTH // HEADS, base=100)
        self.output = nn.Linear(WIDTH, WIDTH)

    def project(self, x: Tensor, position: int | Tensor) -> tuple[Tensor, Tensor, Tensor]:
        q, k, v = (F.split_heads(part, HEADS) for part in self.qkv(x).chunk(3, -1))
        return self.rope(q, position), self.rope(k, position), v

    def forward(self, x: Tensor) -> Tensor:
        attended = F.scaled_dot_product_attention(*self.project(x, 0), is_causal=True)
        return self.output(F.merge_heads(attended))

    def decoder(self) -> Decoder:
        cache = F.AttentionCache(BATCH, HEADS, CONTEXT, WIDTH // HEADS)

        def decode(x: Tensor) -> Tensor:
            q, k, v = self.project(x, cache.length())
            cache.append(k, v)
            return self.output(F.merge_heads(cache.attend(q)))

        return decode


class Lstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(WIDTH, 2 * WIDTH, batch_first=True)
        self.output = nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.lstm(x)[0])

    def decoder(self) -> Decoder:
        hidden, cell = (rondo.zeros(1, BATCH, self.lstm.hidden_size) for _ in range(2))

        def decode(x: Tensor) -> Tensor:
            y, (next_hidden, next_cell) = self.lstm(x, (hidden, cell))
            hidden.copy_(next_hidden)
            cell.copy_(next_cell)
            return self.output(y)

        return decode


class MinGru(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gru = nn.MinGRU(WIDTH, 2 * WIDTH)
        self.output = nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.gru(x)[0])

    def decoder(self) -> Decoder:
        hidden = rondo.zeros(BATCH, self.gru.hidden_size)

        def decode(x: Tensor) -> Tensor:
            y, next_hidden = self.gru(x, hidden)
            hidden.copy_(next_hidden)
            return self.output(y)

        return decode


Mixer = Attention | Lstm | MinGru  # The one part of a block that looks at earlier tokens.


class Block(nn.Module):
    def __init__(self, mixer: Mixer) -> None:
        super().__init__()
        self.mixer_norm = nn.LayerNorm(WIDTH)
        self.mixer = mixer
        self.mlp_norm = nn.LayerNorm(WIDTH)
        self.up = nn.Linear(WIDTH, 2 * WIDTH)
        self.down = nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x: Tensor, decoder: Decoder | None) -> Tensor:
        x = x + (decoder or self.mixer)(self.mixer_norm(x))
        return x + self.down(F.gelu(self.up(self.mlp_norm(x))))


class Model(nn.Module):
    def __init__(self, mixer: type[Mixer]) -> None:
        super().__init__()
        self.embedding = nn.Embedding(SYMBOLS, WIDTH)
        self.blocks = nn.ModuleList(Block(mixer()) for _ in range(LAYERS))
        self.norm = nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, SYMBOLS)

    def forward(self, symbols: Tensor, decoders: Sequence[Decoder | None] = (None,) * LAYERS) -> Tensor:
        """[batch, tokens] -> the logits of each token's successor, [batch, tokens, SYMBOLS]."""
        x = self.embedding(symbols)
        for block, decoder in zip(self.blocks, decoders, strict=True):
            x = block(x, decoder)
        return self.head(self.norm(x))


@dataclass(frozen=True)
class Recipe:
    mixer: type[Mixer]
    steps: int  # Of training. Tuning takes half as many.
    lr: float


RECIPES = {
    "transformer": Recipe(Attention, steps=1000, lr=1e-2),
    "lstm": Recipe(Lstm, steps=600, lr=1e-2),
    "mingru": Recipe(MinGru, steps=1000, lr=1e-2),
}


def next_symbol_loss(model: Model, sequences: Tensor) -> Tensor:
    """Leaves out the first LAG symbols, which nothing can predict."""
    logits = model(sequences[:, :-1])[:, LAG - 1 :]
    return F.cross_entropy(logits.flatten(0, 1), sequences[:, LAG:].flatten())


def train(model: Model, data: TensorDataset, lr: float, stage: str) -> dict[int, float]:
    """Sees each sequence once. Returns the mean loss of the steps up to each report."""
    loader = DataLoader(data, BATCH)
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = rondo.optim.AdamW(parameters, lr)
    schedule = rondo.optim.lr_scheduler.OneCycleLR(optimizer, lr, total_steps=len(loader), pct_start=0.1)
    loss_sum = rondo.zeros(())

    @rondo.compile
    def step(sequences: Tensor) -> None:
        loss = next_symbol_loss(model, sequences)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        schedule.step()
        loss_sum.add_(loss.detach())

    losses = {}
    progress = tqdm(loader, f"{stage} {sum(p.numel() for p in parameters):,} weights", unit="step")
    for done, (sequences,) in enumerate(progress, 1):
        step(sequences)
        if done % REPORT_EVERY == 0:
            losses[done] = loss_sum.item() / REPORT_EVERY
            loss_sum.zero_()
            progress.set_postfix(loss=f"{losses[done]:.3f}", refresh=False)
    return losses


@rondo.no_grad()
def evaluate(model: Model, data: TensorDataset) -> float:
    loss = rondo.compile(lambda sequences: next_symbol_loss(model, sequences))
    return float(np.mean([loss(sequences).item() for (sequences,) in DataLoader(data, BATCH)]))


@rondo.no_grad()
def cache_error(model: Model, symbols: Tensor) -> float:
    """The most that a logit differs between decoding token by token and one pass over all the tokens."""
    decoders = [block.mixer.decoder() for block in model.blocks]
    decode = rondo.compile(lambda symbol: model(symbol, decoders))  # One plan serves every position.
    cached = np.concatenate([decode(symbol).numpy() for symbol in symbols.split(1, dim=1)], axis=1)
    return float(np.abs(cached - rondo.compile(model)(symbols).numpy()).max())


def plot(curves: dict[str, dict[int, float]], title: str, path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for stage, losses in curves.items():
        axes.plot(list(losses), list(losses.values()), label=stage)
    axes.axhline(ENTROPY, color="black", linestyle="--", linewidth=1, label=f"entropy, {ENTROPY:.4f}")
    axes.set(title=title, xlabel=f"step ({BATCH} new sequences each)", ylabel="loss (nats)", ylim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", choices=RECIPES, default="transformer")
    parser.add_argument("--steps", type=int, help="a run shorter than the default may end with a higher loss")
    parser.add_argument("--lr", type=float, help="the peak learning rate")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--plot", type=Path, default=Path("symbol_sequences.png"), help="where to plot the loss"
    )
    args = parser.parse_args()
    recipe = RECIPES[args.model]
    steps = recipe.steps if args.steps is None else args.steps
    lr = recipe.lr if args.lr is None else args.lr
    if steps < 2 * REPORT_EVERY:
        parser.error(f"--steps must be at least {2 * REPORT_EVERY}")

    rondo.manual_seed(args.seed)
    random = np.random.default_rng(args.seed)
    model = Model(recipe.mixer)
    permutation = random.permutation(SYMBOLS)
    curves, missed = {}, []
    for stage, stage_steps in (("training", steps), ("tuning", steps // 2)):
        if stage == "tuning":
            permutation = np.roll(permutation, 1)  # Every symbol gets another successor.
            nn.add_lora(model, ["output", "up", "down", "head"], r=4, alpha=16)
        curves[stage] = train(model, sample(permutation, stage_steps * BATCH, random), lr, stage)
        loss = evaluate(model, held_out := sample(permutation, HELD_OUT, random))
        print(f"held-out loss after {stage}: {loss:.4f} (mark: {ENTROPY:.4f} +- {LOSS_MARK})")
        highest = ENTROPY + LOSS_MARK if steps >= recipe.steps else math.inf
        if not ENTROPY - LOSS_MARK <= loss <= highest:
            missed.append(f"the loss after {stage}")

    error = cache_error(model, held_out.tensors[0][:BATCH, :CONTEXT])
    print(f"cached against uncached logits: {error:.1e} (mark: at most {CACHE_MARK:.0e})")
    if not error <= CACHE_MARK:
        missed.append("the cached logits")

    plot(curves, f"{args.model}: training, then LoRA tuning to another permutation", args.plot)
    if missed:
        sys.exit(f"missed the mark: {', '.join(missed)}")


if __name__ == "__main__":
    main()
