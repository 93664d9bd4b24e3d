#!/usr/bin/env python3
"""Runs `onpar bench host.memory storage` in turns with a STREAM-style loop and with fio.

usage: bench_host.py [--onpar build/onpar] [--folder FOLDER] [--repeats 150]

Each pair of runs gives a ratio, for memory that of the median passes. They agree if the 95% interval of the mean ratio
reaches to within 1% of 1. On a shared host, a few dozen pairs would hide a bias of 5%. Needs a C compiler with OpenMP,
and fio. Exits 1 if any disagrees.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from pairs import LEAST_PAIRS, Figures, Pairs

LEEWAY = 1.01
# onpar's default. Over 2 GiB of a fast disk, fio reads some 4% slower than even a bare loop.
STORAGE_GIB = 8
# Gives fio's buffers huge pages, as onpar's have, if they are aligned to one. Needs glibc 2.35.
HUGE_PAGES = "glibc.malloc.hugetlb=1"

# Plain loops, as STREAM has them: the compiler picks the instructions. The arrays ask for huge pages, as onpar's do:
# in a virtual machine, small pages would time the page walks as well as the memory.
STREAM = r"""
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#define COUNT (1L << 25)
#define EACH _Pragma("omp parallel for") for (long i = 0; i < COUNT; ++i)
#define TIME(name, arrays, loop) for (int pass = 0; pass < 15; ++pass) { \
    double start = omp_get_wtime(); loop; printf(name " %f\n", arrays * 8e-9 * COUNT / (omp_get_wtime() - start)); }
static double* array(void) {
  void* start = aligned_alloc(1 << 21, 8 * COUNT);
  madvise(start, 8 * COUNT, MADV_HUGEPAGE);
  return start;
}
int main(void) {
  double *restrict a = array(), *restrict b = array(), *restrict c = array();
  EACH { a[i] = 0; b[i] = 1.25; c[i] = 2.5; }
  TIME("write", 1, EACH a[i] = 0.5)
  TIME("copy", 2, EACH a[i] = b[i])
  TIME("triad", 3, EACH a[i] = b[i] + 3 * c[i])
  return a[COUNT / 2] != 8.75;
}
"""


def output_of(*command: str, **variables: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True, env={**os.environ, **variables}).stdout


def onpar(program: str, *words: str) -> Figures:
    tests = json.loads(output_of(program, "bench", "--json", *words))["bench"]["tests"]
    return {test["id"]: test["value"] for test in tests}


def stream(program: Path) -> Figures:
    passes = [line.split() for line in output_of(str(program), OMP_PLACES="cores", OMP_PROC_BIND="true").splitlines()]
    return {f"host.memory.{name}": median(float(gbs) for each, gbs in passes if each == name) for name, _ in passes}


def fio(folder: str) -> Figures:
    figures = {}
    with tempfile.TemporaryDirectory(dir=folder) as files:
        job = [f"--directory={files}", "--name=job", "--numjobs=8", f"--size={STORAGE_GIB * 1024 // 8}M", "--bs=8M"]
        job += ["--fallocate=none", "--create_on_open=1", "--end_fsync=1", "--group_reporting", "--output-format=json"]
        job += ["--direct=1", "--iomem_align=2M"]
        for way in ("write", "read"):
            result = json.loads(output_of("fio", *job, f"--rw={way}", GLIBC_TUNABLES=HUGE_PAGES))
            figures[f"storage.{way}"] = result["jobs"][0][way]["bw_bytes"] / 1e9
    return figures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--onpar", default=str(Path(__file__).parent.parent / "build/onpar"))
    parser.add_argument("--folder", default=tempfile.gettempdir())
    parser.add_argument("--repeats", type=int, default=150)
    arguments = parser.parse_args()
    repeats = max(arguments.repeats, LEAST_PAIRS)
    if shutil.disk_usage(arguments.folder).free < 2 * STORAGE_GIB << 30:
        parser.error(f"{arguments.folder} needs {2 * STORAGE_GIB} GiB free, or onpar would write less than fio")

    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder) / "stream.c", Path(folder) / "stream"
        source.write_text(STREAM)
        output_of("cc", "-O3", "-march=native", "-fopenmp", str(source), "-o", str(program))
        memory = Pairs(lambda: onpar(arguments.onpar, "host.memory"), lambda: stream(program)).add(repeats)
    on_disk = ("storage", "--folder", arguments.folder, f"--storage-size={STORAGE_GIB}G")
    storage = Pairs(lambda: onpar(arguments.onpar, *on_disk), lambda: fio(arguments.folder)).add(repeats)

    print(f"{'GB/s, median':20}{'onpar':>10}{'peer':>10}   ratio, with its 95% interval")
    all_agree = True
    for name, series in (memory.series | storage.series).items():
        agrees = max(series.ratio(), 1 / series.ratio()) <= series.reach() * LEEWAY
        all_agree &= agrees
        print(f"{name:20}{series}{'' if agrees else '  DISAGREE'}")
    return 0 if all_agree else 1


if __name__ == "__main__":
    sys.exit(main())
