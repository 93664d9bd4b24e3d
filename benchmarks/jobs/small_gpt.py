"""A character-level transformer with dropout, so small that the host's launches limit it."""

import argparse
import time

import torch
from loop import DEVICE, tokens
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=20000)
parser.add_argument("--compile", action="store_true")
parser.add_argument("--twin", action="store_true")
options = parser.parse_args()
WIDTH, HEADS, LENGTH, CHARACTERS = 128, 4, 64, 96


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.qkv, self.out = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH), nn.Dropout(0.1)
        )
        self.register_buffer("visible", torch.ones(LENGTH, LENGTH).tril())

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(self.norm(x)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        if options.twin:
            y = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        else:
            y = (q @ k.transpose(-2, -1) * q.size(-1) ** -0.5).masked_fill(self.visible == 0, -torch.inf).softmax(
                -1
            ) @ v
        x = x + self.out(y.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


torch.manual_seed(0)
model = nn.Sequential(nn.Embedding(CHARACTERS, WIDTH), *(Block() for _ in range(6)), nn.Linear(WIDTH, CHARACTERS))
optimizer = torch.optim.AdamW(model.to(DEVICE).parameters(), 3e-4, fused=options.twin or None)
if options.twin or options.compile:
    model = torch.compile(model, mode="reduce-overhead" if options.twin else None)
start = time.time()
for number in range(options.steps):
    text = tokens(CHARACTERS, 16, LENGTH + 1)
    with torch.autocast(DEVICE, torch.bfloat16, enabled=options.twin):
        loss = nn.functional.cross_entropy(model(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if number % 10 == 0:
        value, now = loss.item(), time.time()
        print(f"iter {number}: loss {value:.4f}, time {(now - start) * 100:.2f}ms")
        start = now
