"""Four ranks all-reduce in pairs and then together, until one goes wrong. Without torchrun it forks them."""

import argparse
import ctypes
import datetime
import os
import signal
import tempfile
import time

import torch
import torch._dynamo  # An optimizer imports it, and forked ranks can share that.
import torch.distributed as dist
import torch.multiprocessing

GUILTY = {"host-stall": 2, "held-gil": 1, "stopped": 1, "wrong-order": 3, "wrong-size": 2, "killed": 3, "raises": 1}
GUILTY |= {"aborts": 2}
PAUSES = ("announced-pause", "repeated-pause", "writing-pause")


def pause(rank: int, kind: str, seconds: int, is_cuda: bool) -> None:
    if rank > 0:
        if is_cuda:  # The next collective waits behind this, and so does not spin on a GPU that others use.
            stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
            ctypes.CDLL("libcuda.so.1").cuLaunchHostFunc(stream, ctypes.CDLL(None).sleep, ctypes.c_void_p(seconds))
        return
    print("saving a checkpoint" if kind == "announced-pause" else f"away for {seconds} s")
    with tempfile.TemporaryFile(buffering=0) as file:
        for _ in range(4 * seconds):
            if kind == "writing-pause":
                os.pwrite(file.fileno(), bytes(1 << 20), 0)
            time.sleep(0.25)


def go_wrong(fault: str) -> None:
    print(f"fault at {time.time():.3f}")
    if fault == "host-stall":
        time.sleep(3600)
    elif fault == "held-gil":
        while True:
            ctypes.PyDLL(None).sleep(3600)
    elif fault == "aborts":
        os.abort()
    elif fault == "raises":
        raise ValueError("no such shard, with HF_TOKEN=hf_" + "aB3" * 12)
    elif fault in ("stopped", "killed"):
        os.kill(os.getpid(), signal.SIGSTOP if fault == "stopped" else signal.SIGKILL)


def train(rank: int, options: argparse.Namespace, store: str | None) -> None:
    is_cuda = options.backend == "nccl"
    os.environ |= {"RANK": str(rank), "WORLD_SIZE": "4", "GLOO_SOCKET_IFNAME": "lo"}
    os.environ |= {"NCCL_HOSTID": f"host{rank}", "NCCL_SOCKET_IFNAME": "lo"}
    timeout = datetime.timedelta(seconds=options.timeout)
    dist.init_process_group(options.backend, store, timeout, world_size=4, rank=rank)
    pair = [dist.new_group(ranks, timeout) for ranks in ([0, 1], [2, 3])][rank // 2]
    weight = torch.nn.Parameter(torch.ones(1024, device="cuda" if is_cuda else "cpu"))
    optimizer = torch.optim.SGD([weight], lr=1e-3)
    for group in (pair, None):
        dist.all_reduce(torch.ones_like(weight), group=group)
    print("ready")
    while options.wait_for and not os.path.exists(options.wait_for):
        time.sleep(0.1)
    for step in range(1, options.at + 10):
        is_at_fault = step == options.at and rank == GUILTY.get(options.fault)
        if is_at_fault:
            go_wrong(options.fault)
        if options.fault in PAUSES and step == options.at:
            pause(rank, options.fault, options.pause, is_cuda)
        if options.fault == "repeated-pause" and step == options.at - 3:
            pause(rank, options.fault, options.pause * 3 // 7, is_cuda)
        optimizer.zero_grad()
        loss = weight.square().sum()
        loss.backward()
        groups = (None, pair) if is_at_fault and options.fault == "wrong-order" else (pair, None)
        for group in groups:
            is_short = is_at_fault and options.fault == "wrong-size" and group is None
            dist.all_reduce(weight.grad[:512] if is_short else weight.grad, group=group)
        optimizer.step()
        if is_cuda:
            done = torch.cuda.Event(blocking=True)
            done.record()
            done.synchronize()
        time.sleep(0.02)
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fault", choices=[*GUILTY, *PAUSES, "none"])
    parser.add_argument("--backend", default="gloo")
    parser.add_argument("--at", type=int, default=12, help="the step of the fault")
    parser.add_argument("--pause", type=int, default=120, help="in seconds")
    parser.add_argument("--timeout", type=int, default=600, help="of a collective, in seconds")
    parser.add_argument("--wait-for", help="a file that starts the steps")
    options = parser.parse_args()
    if "RANK" in os.environ:
        return train(int(os.environ["RANK"]), options, None)
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.start_processes(train, (options, f"file://{folder}/store"), 4, start_method="fork")


if __name__ == "__main__":
    main()
