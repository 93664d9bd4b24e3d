"""A small transformer that trains on random tokens, to try `onpar record` on. It needs PyTorch and one GPU.

Under torchrun it is data parallel. With more ranks than GPUs they share one, over loopback sockets.
"""

import argparse
import os
import time
from collections.abc import Iterator
from typing import Any

import torch
from torch import distributed, nn
from torch.nn import functional

HEAD_WIDTH, SEQUENCE = 128, 1024


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.up = nn.Linear(width, 4 * width, bias=False)
        self.down = nn.Linear(4 * width, width, bias=False)

    def forward(self, x: Any) -> Any:
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        x = x + functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
        return x + self.down(functional.gelu(self.up(self.norm(x))))


def inputs(mebibytes: int, serial: bool) -> Iterator[Any]:
    """Copies a batch to the GPU for each step: on the compute stream, or beside it for the step after."""
    host = torch.ones(mebibytes << 20, dtype=torch.uint8, pin_memory=True)
    this, following = host.cuda(), host.cuda()
    stream = torch.cuda.current_stream() if serial else torch.cuda.Stream()
    while True:
        torch.cuda.current_stream().wait_stream(stream)
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            following.copy_(host, non_blocking=True)
        yield this
        this, following = following, this


def join_job() -> int:
    rank, size = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
    torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count())
    if int(os.environ.get("LOCAL_WORLD_SIZE", "1")) > torch.cuda.device_count():
        os.environ |= {"NCCL_HOSTID": f"host{rank}", "NCCL_SOCKET_IFNAME": "lo"}
    if size > 1:
        distributed.init_process_group("nccl")
    return rank


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--width", type=int, default=1024)
    parser.add_argument("--layers", type=int, default=8)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--input-mib", type=int, default=128)
    parser.add_argument("--serial-copy", action="store_true", help="plant a fault: copy on the compute stream")
    parser.add_argument("--profile", metavar="FILE", help="trace the last steps with the PyTorch profiler")
    arguments = parser.parse_args()

    rank = join_job()
    torch.manual_seed(0)
    with torch.device("cuda"):
        model = nn.Sequential(*[Block(arguments.width) for _ in range(arguments.layers)]).bfloat16()
        tokens = torch.randn(arguments.batch, SEQUENCE, arguments.width, dtype=torch.bfloat16)
    if distributed.is_initialized():
        model = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    batches = inputs(arguments.input_mib, arguments.serial_copy)

    def step() -> float:
        loss = model(tokens * next(batches)[0]).float().square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return float(loss.item())

    for number in range(1, arguments.steps + 1):
        start = time.perf_counter()
        loss = step()
        if rank == 0:
            timing = f"elapsed time per iteration (ms): {1000 * (time.perf_counter() - start):.3f}"
            print(f"iteration {number}/{arguments.steps} | {timing} | lm loss: {loss:.6f}")

    if arguments.profile:
        with torch.profiler.profile(
            schedule=torch.profiler.schedule(wait=0, warmup=20, active=20, repeat=1)
        ) as profiler:
            for _ in range(40):
                step()
                profiler.step()
        profiler.export_chrome_trace(arguments.profile)
    if distributed.is_initialized():
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
