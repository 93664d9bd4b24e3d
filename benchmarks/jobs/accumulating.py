"""DDP with four passes a step. Under torchrun --nproc-per-node 2, both ranks share GPU 0 and talk over sockets."""

import argparse
import contextlib
import os
import time

import torch
from loop import DEVICE
from torch import distributed, nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=2000)
parser.add_argument("--compile", action="store_true")
parser.add_argument("--twin", action="store_true")
options = parser.parse_args()
WIDTH, SHAPE = (512, (32, 256)) if DEVICE == "cuda" else (32, (2, 8))
PASSES = 4

rank = int(os.environ["RANK"])
os.environ.update(NCCL_HOSTID=f"rank{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
distributed.init_process_group("nccl" if DEVICE == "cuda" else "gloo")
torch.manual_seed(0)
layers = nn.Sequential(*(nn.TransformerEncoderLayer(WIDTH, 8, 4 * WIDTH, 0.0, batch_first=True) for _ in range(3)))
replica = nn.parallel.DistributedDataParallel(layers.to(DEVICE), gradient_as_bucket_view=options.twin)
if options.twin:
    replica.register_comm_hook(None, default_hooks.bf16_compress_hook)
model = torch.compile(replica) if options.twin or options.compile else replica
optimizer = torch.optim.AdamW(layers.parameters(), 1e-4, fused=options.twin or None)
torch.manual_seed(rank)
start = time.time()
for number in range(options.steps):
    for index in range(PASSES):
        x = torch.randn(*SHAPE, WIDTH, device=DEVICE)
        with replica.no_sync() if options.twin and index < PASSES - 1 else contextlib.nullcontext():
            with torch.autocast(DEVICE, torch.bfloat16, enabled=options.twin):
                loss = (model(x) - x.roll(1, 1)).square().mean() / PASSES
            loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    value, now = loss.item(), time.time()
    if rank == 0:
        print(f"iter {number}: loss {value:.4f}, time {(now - start) * 1000:.2f}ms")
    start = now
distributed.destroy_process_group()
