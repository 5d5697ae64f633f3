"""A whole training step through the WebGPU driver, against PyTorch."""

import numpy as np
import pytest
import rondo as ro
import torch


def train_cnn(lib, device):
    """The losses of four steps on one batch."""
    random = np.random.default_rng(0)
    nn = lib.nn
    layers = nn.Conv2d(1, 4, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(64, 10)
    model = nn.Sequential(*layers).to(device)
    with lib.no_grad():
        for weight in model.parameters():
            weight.copy_(
                lib.tensor(random.normal(0, 0.2, tuple(weight.shape)).astype(np.float32), device=device)
            )
    images = lib.tensor(random.normal(size=(8, 1, 8, 8)).astype(np.float32), device=device)
    labels = lib.tensor(random.integers(0, 10, 8), device=device)
    optimizer = lib.optim.SGD(model.parameters(), lr=0.1)

    def step():
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    run = ro.compile(step) if lib is ro else step
    return [run().item() for _ in range(4)]


def test_a_cnn_trains_as_in_pytorch(find_device):
    losses = train_cnn(ro, find_device("webgpu"))
    assert losses == pytest.approx(train_cnn(torch, "cpu"), rel=1e-4)
    assert losses[-1] < losses[0] - 0.5
