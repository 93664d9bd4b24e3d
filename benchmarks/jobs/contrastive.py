"""Two towers, for images and for text, that learn from a contrastive loss outside them both."""

import argparse
import time

import torch
from loop import DEVICE, tokens
from torch import nn
from torch.nn import functional

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=20000)
parser.add_argument("--compile", action="store_true")
parser.add_argument("--twin", action="store_true")
options = parser.parse_args()
WIDTH, BATCH = (512, 256) if DEVICE == "cuda" else (16, 2)


class Tower(nn.Module):  # type: ignore[misc]
    def __init__(self, embed: nn.Module, length: int) -> None:
        super().__init__()
        self.embed, self.places = embed, nn.Parameter(torch.randn(length, WIDTH) / 50)
        layer = nn.TransformerEncoderLayer(WIDTH, 8, 4 * WIDTH, 0.0, "gelu", batch_first=True, norm_first=True)
        self.layers, self.head = nn.TransformerEncoder(layer, 4, enable_nested_tensor=False), nn.Linear(WIDTH, 256)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.embed(x)
        x = x.flatten(2).transpose(1, 2) if x.dim() == 4 else x
        return functional.normalize(self.head(self.layers(x + self.places).mean(1)), dim=-1)


torch.manual_seed(0)
towers = nn.ModuleList([Tower(nn.Conv2d(3, WIDTH, 16, 16), 64), Tower(nn.Embedding(49408, WIDTH), 77)]).to(DEVICE)
optimizer = torch.optim.AdamW(towers.parameters(), 1e-4, fused=options.twin or None)
see, read = (torch.compile(tower) if options.twin or options.compile else tower for tower in towers)
pairs, start = torch.arange(BATCH, device=DEVICE), time.time()
for number in range(options.steps):
    with torch.autocast(DEVICE, torch.bfloat16, enabled=options.twin):
        scores = 14 * see(torch.randn(BATCH, 3, 128, 128, device=DEVICE)) @ read(tokens(49408, BATCH, 77)).T
        loss = (functional.cross_entropy(scores, pairs) + functional.cross_entropy(scores.T, pairs)) / 2
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if number % 5 == 0:
        value, now = loss.item(), time.time()
        print(f"iter {number}: loss {value:.4f}, time {(now - start) * 200:.2f}ms")
        start = now
