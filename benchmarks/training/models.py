"""The models of the training benchmark, written once for both libraries.

`torch` is the library under test: PyTorch, or Rondo if RONDO_BENCHMARK_LIBRARY says so.
"""

import importlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

torch: Any = importlib.import_module(os.environ.get("RONDO_BENCHMARK_LIBRARY", "torch"))
nn = torch.nn
F = torch.nn.functional

Batch = tuple[NDArray[Any], NDArray[Any]]
VOCABULARY, CONTEXT, WIDTH, HEADS, LAYERS = 50257, 1024, 768, 12, 12


def mlp() -> Any:
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))


def cnn() -> Any:
    def stage(inputs: int, outputs: int) -> list[Any]:
        return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]

    head = [nn.Flatten(), nn.Linear(64 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10)]
    return nn.Sequential(*stage(1, 32), *stage(32, 64), *head)


class Block(nn.Module):  # type: ignore[misc, name-defined]
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.output = nn.Linear(WIDTH, WIDTH)
        self.mlp_norm = nn.LayerNorm(WIDTH)
        self.up = nn.Linear(WIDTH, 4 * WIDTH)
        self.down = nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Any) -> Any:
        batch, tokens, _ = x.shape
        parts = self.qkv(self.attention_norm(x)).split(WIDTH, dim=2)
        q, k, v = (part.view(batch, tokens, HEADS, -1).transpose(1, 2) for part in parts)
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.output(attended.transpose(1, 2).reshape(batch, tokens, WIDTH))
        return x + self.down(F.gelu(self.up(self.mlp_norm(x)), approximate="tanh"))


class Gpt2(nn.Module):  # type: ignore[misc, name-defined]
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.Sequential(*(Block() for _ in range(LAYERS)))
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, ids: Any) -> Any:
        x = self.tokens(ids) + self.positions(torch.arange(ids.shape[1], device=ids.device))
        return F.linear(self.norm(self.blocks(x)), self.tokens.weight).flatten(0, 1)


def images(random: np.random.Generator) -> Batch:
    """Noise over one faint pattern for each class, so that the loss has somewhere to go."""
    patterns = np.random.default_rng(1).standard_normal((10, 1, 28, 28), np.float32)
    labels = random.integers(10, size=128)
    return 0.2 * patterns[labels] + random.standard_normal((128, 1, 28, 28), np.float32), labels


def text(random: np.random.Generator) -> Batch:
    """Tokens with the frequencies of Zipf's law, and the token that follows each."""
    ids = (VOCABULARY ** random.random((8, CONTEXT + 1))).astype(np.int64)
    return ids[:, :-1].copy(), ids[:, 1:].flatten()


@dataclass(frozen=True)
class Task:
    model: Callable[[], Any]
    batch: Callable[[np.random.Generator], Batch]
    mixed: bool  # Whether products are in bf16.
    learning_rate: float
    steps: int  # Of the loss curve.


TASKS = {
    "mlp": Task(mlp, images, False, 1e-3, 100),
    "cnn": Task(cnn, images, False, 3e-4, 100),
    "gpt2": Task(Gpt2, text, True, 1e-4, 12),
}


def initialised(task: Task, device: str) -> Any:
    """The same weights in either library: small normal matrices, zero biases and unit gains."""
    model = task.model()
    random = np.random.default_rng(0)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if parameter.dim() > 1:
                values = 0.02 * random.standard_normal(tuple(parameter.shape), np.float32)
                parameter.copy_(torch.from_numpy(values))
            elif name.endswith("bias"):
                parameter.zero_()
    return model.to(device)
