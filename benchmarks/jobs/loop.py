"""What the jobs in this folder share. With no flags each is an ordinary script; each flag is one fix."""

import argparse
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
FIXES = ("tf32", "bf16", "pad", "sdpa", "channels-last", "fused", "compile", "graphs")

Step = Callable[[], torch.Tensor]


@dataclass
class Job:
    build: Callable[[argparse.Namespace], Step]
    batch: int
    has: Sequence[str]  # The fixes that its author already made.
    lacks: Sequence[str]

    def options(self, flags: Sequence[str] | None = None) -> argparse.Namespace:
        parser = argparse.ArgumentParser()
        parser.add_argument("--steps", type=int, default=60)
        parser.add_argument("--batch", type=int, default=self.batch)
        parser.add_argument("--log-every", type=int, default=1)
        for fix in FIXES:
            parser.add_argument(f"--{fix}", action=argparse.BooleanOptionalAction, default=fix in self.has)
        return parser.parse_args(flags)

    def run(self) -> None:
        options = self.options()
        torch.manual_seed(0)
        if options.tf32:
            torch.set_float32_matmul_precision("high")
        step = self.build(options)
        start = time.time()
        for number in range(options.steps):
            loss = step()
            if number % options.log_every == 0:
                value, now = loss.item(), time.time()
                print(f"iter {number}: loss {value:.4f}, time {(now - start) * 1000 / options.log_every:.2f}ms")
                start = now


def padded(size: int, options: argparse.Namespace) -> int:
    return -(-size // 64) * 64 if options.pad else size


def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, sdpa: bool) -> torch.Tensor:
    if sdpa:
        return torch.nn.functional.scaled_dot_product_attention(q, k, v)
    return (q @ k.transpose(-2, -1) * q.size(-1) ** -0.5).softmax(-1) @ v


def training(
    model: torch.nn.Module, loss_of: Callable[[torch.nn.Module], torch.Tensor], options: argparse.Namespace
) -> Step:
    model.to(DEVICE)
    if options.channels_last:
        model.to(memory_format=torch.channels_last)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, 1e-4, fused=options.fused or None)
    if options.compile:
        model = torch.compile(model, mode="reduce-overhead" if options.graphs else None)

    def step() -> torch.Tensor:
        with torch.autocast(DEVICE, torch.bfloat16, enabled=options.bf16):
            loss = loss_of(model)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step


def tokens(vocabulary: int, *shape: int) -> torch.Tensor:
    return (torch.rand(shape, device=DEVICE) ** 4 * (vocabulary - 1)).long()
