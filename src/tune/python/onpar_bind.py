"""Binds a rank to the cores beside its GPU. Linux then takes the rank's memory from the same NUMA node.

node   all the cores of the GPU's node
cores  a share of them that no other rank has
apart  half of that share; the processes that the rank forks, such as a DataLoader's workers, get the other half
"""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from pathlib import Path

_RANK_VARIABLES = ("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID")


def _cpu_list(text: str) -> set[int]:
    ranges = [part.split("-") for part in text.strip().split(",") if part]
    return {cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1)}


def _gpu_cpus(system: Path) -> list[set[int]]:
    """For each GPU in the order of the PCI bus, which is CUDA's where the GPUs are alike."""
    return [
        _cpu_list((device / "local_cpulist").read_text())
        for device in sorted(system.glob("bus/pci/devices/*"))
        if (device / "vendor").read_text().strip() == "0x10de" and (device / "class").read_text().startswith("0x03")
    ]


def _gpu_of(rank: int, gpus: int, variables: Mapping[str, str]) -> int | None:
    visible = variables.get("CUDA_VISIBLE_DEVICES")
    names = [str(gpu) for gpu in range(gpus)] if visible is None else visible.split(",")
    name = names[rank % len(names)] if names else ""
    return int(name) if name.isdigit() and int(name) < gpus else None


def _cores(cpus: set[int], system: Path) -> list[set[int]]:
    """Hardware threads of one core stay together."""
    files = (system / f"devices/system/cpu/cpu{cpu}/topology/thread_siblings_list" for cpu in cpus)
    return [set(core) for core in sorted({tuple(sorted(_cpu_list(file.read_text()) & cpus)) for file in files})]


def choose(mode: str, rank: int, allowed: set[int], variables: Mapping[str, str], system: Path) -> list[set[int]]:
    """The CPUs of the rank, then those of its children. Empty where the topology gives no answer."""
    near = _gpu_cpus(system)
    gpu = _gpu_of(rank, len(near), variables)
    cpus = set() if gpu is None else near[gpu] & allowed
    if gpu is None or not cpus:
        return []
    if mode == "node":
        return [cpus, cpus]
    neighbours = [index for index, theirs in enumerate(near) if theirs == near[gpu]]
    cores = _cores(cpus, system)
    size = len(cores) // len(neighbours)
    share = cores[neighbours.index(gpu) * size :][:size]
    halves = [share[: (size + 1) // 2], share[(size + 1) // 2 :]] if mode == "apart" else [share, share]
    return [{cpu for core in half for cpu in core} for half in halves] if all(halves) else []


def bind(mode: str, system: Path = Path("/sys")) -> None:
    """Call it before any thread is started."""
    name = next((name for name in _RANK_VARIABLES if os.environ.get(name, "").isdigit()), "")
    rank = int(os.environ[name]) if name else 0
    # torchrun is a Python process too, and its ranks inherit its binding. So each chooses from what the first one had.
    allowed = os.environ.setdefault("ONPAR_ALLOWED_CPUS", ",".join(map(str, sorted(os.sched_getaffinity(0)))))
    identity = f"{name}={rank}"
    is_child = os.environ.get("ONPAR_BOUND_RANK") == identity
    chosen = choose(mode, rank, _cpu_list(allowed), os.environ, system)
    if not chosen or (not name and len(_gpu_cpus(system)) > 1 and "," in os.environ.get("CUDA_VISIBLE_DEVICES", ",")):
        return  # With no rank and several GPUs, this process may use any of them.
    own, children = chosen
    os.sched_setaffinity(0, children if is_child else own)
    os.environ["ONPAR_BOUND_RANK"] = identity
    os.register_at_fork(after_in_child=lambda: os.sched_setaffinity(0, children))
    if not is_child:
        print(f"onpar: bound rank {rank} to {len(own)} CPUs from {min(own)}", file=sys.stderr, flush=True)
