"""Records the traces in this folder: a small transformer with faults planted one or two at a time. Needs one GPU.

usage: record.py FOLDER

Each run's mean step without the profiler goes to FOLDER/truth.tsv.
"""

import gzip
import json
import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.multiprocessing
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.profiler import ProfilerActivity, profile, schedule

WIDTH, HEADS, LAYERS, BATCH, SEQUENCE = 2048, 16, 2, 16, 1024
INPUT_BYTES = 128 << 20
STEPS = 6

# A run's name is its faults joined by "+". "async" never synchronises; "unmarked" never calls profiler.step().
ONE_GPU = [
    *(
        "healthy",
        "again",
        "pageable",
        "syncs",
        "readback",
        "jitter",
        "pause+stacks",
        "unmarked",
        "unmarked+serial-copy",
    ),
    *("serial-copy+slow-loader", "tiny-kernels+slow-attention", "syncs+serial-copy"),
    *("async", "async+serial-copy", "async+slow-loader", "async+syncs"),
]
TWO_RANKS = ["ddp", "ddp+twice", "ddp+slow-rank", "pipeline"]


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.up = nn.Linear(WIDTH, 4 * WIDTH, bias=False)
        self.down = nn.Linear(4 * WIDTH, WIDTH, bias=False)

    def forward(self, x):
        q, k, v = self.qkv(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        x = x + functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
        return x + self.down(functional.gelu(self.up(x)))


class Batches(torch.utils.data.IterableDataset):
    def __init__(self, seconds):
        self.seconds = seconds

    def __iter__(self):
        while True:
            spin(self.seconds)
            yield 0


def spin(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass


def write_metrics():
    time.sleep(0.005)


class Job:
    def __init__(self, faults):
        self.faults = faults
        self.model = nn.Sequential(*[Block() for _ in range(LAYERS)]).cuda().bfloat16()
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-5, fused=True)
        self.tokens = torch.randn(BATCH, SEQUENCE, WIDTH, device="cuda", dtype=torch.bfloat16)
        self.host = torch.ones(INPUT_BYTES, dtype=torch.uint8, pin_memory="pageable" not in faults)
        self.input = torch.empty_like(self.host, device="cuda")
        self.counter = torch.zeros(64, device="cuda")
        self.side = torch.cuda.Stream()
        loading = (0.03 if "async" in faults else 0.004) if "slow-loader" in faults else 0
        self.batches = iter(torch.utils.data.DataLoader(Batches(loading), batch_size=None))
        self.count = 0

    def step(self):
        faults = self.faults
        self.count += 1
        next(self.batches)
        if "pause" in faults or ("jitter" in faults and self.count % 3 == 0):
            write_metrics()
        if faults & {"serial-copy", "pageable"}:
            self.input.copy_(self.host, non_blocking=True)
        else:
            self.side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.side):
                self.input.copy_(self.host, non_blocking=True)
        for _ in range(400 if "tiny-kernels" in faults else 0):
            self.counter.add_(1)
        with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION if "slow-attention" in faults else SDPBackend.FLASH_ATTENTION):
            self.model(self.tokens).float().square().mean().backward()
        for _ in range(10 if "syncs" in faults else 0):
            for parameter in self.model.parameters():
                parameter.grad.norm().item()
        self.optimizer.step()
        self.optimizer.zero_grad()
        if "readback" in faults:
            self.host.copy_(self.input)
        if "async" not in faults:
            torch.cuda.synchronize()


def record(step, faults, path):
    """Writes a trace, and returns the mean step in ms without the profiler."""
    for _ in range(20):
        step()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(30):
        step()
    torch.cuda.synchronize()
    unprofiled_ms = (time.perf_counter() - start) / 30 * 1000

    marked = "unmarked" not in faults
    with profile(
        activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA],
        schedule=schedule(wait=0, warmup=3, active=STEPS, repeat=1) if marked else None,
        with_stack="stacks" in faults,
    ) as profiler:
        for _ in range(STEPS + 3):
            step()
            if marked:
                profiler.step()
    profiler.export_chrome_trace(str(path))
    trace = json.loads(path.read_text())
    del trace["traceName"]
    path.with_suffix(".json.gz").write_bytes(gzip.compress(json.dumps(trace, separators=(",", ":")).encode()))
    path.unlink()
    return unprofiled_ms


def two_rank_step(faults, rank):
    model = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH)).cuda().bfloat16()
    x = torch.randn(2048, WIDTH, device="cuda", dtype=torch.bfloat16)
    bucket = torch.zeros(4 << 20, device="cuda")

    def data_parallel():
        for _ in range(60 if "slow-rank" in faults and rank == 1 else 0):
            spin(0.0004)
        model(x).sum().backward()
        for _ in range(2 if "twice" in faults else 1):
            dist.all_reduce(bucket)
        torch.cuda.synchronize()

    def pipeline():
        if rank == 0:
            output = model(x)
            dist.send(output.detach(), 1)
            dist.recv(x, 1)
            output.backward(x)
        else:
            dist.recv(x, 0)
            for _ in range(20):
                loss = model(x).square().mean()
            loss.backward()
            dist.send(x, 0)
        torch.cuda.synchronize()

    return pipeline if "pipeline" in faults else data_parallel


def run_rank(rank, folder):
    # A host id each lets two ranks share one GPU, over loopback sockets.
    os.environ |= {"NCCL_HOSTID": f"host{rank}", "NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
    dist.init_process_group("nccl", init_method=f"file://{folder}/meeting", rank=rank, world_size=2)
    for name in TWO_RANKS:
        faults = set(name.split("+"))
        (folder / name).mkdir(exist_ok=True)
        ms = record(two_rank_step(faults, rank), faults, folder / name / f"rank{rank}.json")
        if rank == 0:
            note_truth(folder, name, ms)
    dist.destroy_process_group()


def note_truth(folder, name, ms):
    with open(folder / "truth.tsv", "a") as file:
        print(f"{name}\t{ms:.3f}", file=file)


def main():
    folder = Path(sys.argv[1]).resolve()
    folder.mkdir(exist_ok=True)
    for name in ONE_GPU:
        faults = set(name.split("+"))
        note_truth(folder, name, record(Job(faults).step, faults, folder / f"{name}.json"))
    torch.multiprocessing.spawn(run_rank, (folder,), nprocs=2)


if __name__ == "__main__":
    main()
