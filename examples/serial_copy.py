#!/usr/bin/env python3
"""A training job that copies each 256 MiB batch to the GPU and only then computes, for `onpar tune job` to cure.

onpar tune job -- python examples/serial_copy.py
"""

import sys
import time

import torch

ROWS, WIDTH, LAYERS = 32768, 4096, 8


def main(steps: int) -> None:
    torch.manual_seed(0)
    layers = [layer for _ in range(LAYERS) for layer in (torch.nn.Linear(WIDTH, WIDTH, device="cuda"), torch.nn.GELU())]
    model = torch.nn.Sequential(*layers).bfloat16()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    batches = [torch.randn(ROWS, WIDTH, device="cuda", dtype=torch.bfloat16).cpu().pin_memory() for _ in range(3)]
    loader = torch.utils.data.DataLoader([batches[step % len(batches)] for step in range(steps)], batch_size=None)

    last = time.perf_counter()
    for step, batch in enumerate(loader, 1):
        inputs = batch.to("cuda", non_blocking=True)
        loss = torch.nn.functional.mse_loss(model(inputs).float(), inputs.float())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        value, now = loss.item(), time.perf_counter()
        print(f"step {step} took {1e3 * (now - last):.3f} ms, loss {value!r}")
        last = now


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
