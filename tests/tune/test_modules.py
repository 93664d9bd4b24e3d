"""The Python modules that the tuner puts into a job, on a fake PyTorch and a fake /sys."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
FOLDERS = [str(HERE.parent.parent / "src/tune/python"), str(HERE / "fake_torch")]
sys.path[:0] = FOLDERS

import onpar_bind  # noqa: E402
import onpar_prefetch  # noqa: E402
import torch  # noqa: E402


def run(code, **variables):
    environment = os.environ | {"PYTHONPATH": ":".join(FOLDERS)} | variables
    return subprocess.run([sys.executable, "-Bc", code], env=environment, capture_output=True, text=True, check=True)


class Prefetch(unittest.TestCase):
    def test_batches_keep_their_order_and_shape(self):
        loader = [{"x": (torch.Tensor(index), "name"), "y": [torch.Tensor(-index)]} for index in (1, 2)]
        seen = [(each["x"][0].read(), each["x"][1], each["y"][0].read()) for each in onpar_prefetch.Prefetcher(loader)]
        self.assertEqual(seen, [("cuda:1", "name", "cuda:-1"), ("cuda:2", "name", "cuda:-2")])
        self.assertEqual(loader[0]["y"][0].read(), "cpu:-1")

    def test_it_draws_one_ahead_and_raises_where_the_loader_would(self):
        drawn = []

        def loader():
            buffer = torch.Tensor(0)
            for buffer.value in (1, 2):
                drawn.append(buffer.value)
                yield buffer
            raise OSError("the disk")

        batches = iter(onpar_prefetch.Prefetcher(loader()))
        self.assertEqual((next(batches).read(), drawn), ("cuda:1", [1, 2]))
        self.assertEqual(next(batches).read(), "cuda:2")
        self.assertRaises(OSError, next, batches)

    def test_a_job_needs_no_edit(self):
        job = """import importlib.util, sys
assert importlib.util.find_spec("torch") and "torch" not in sys.modules
import torch
print([(each.read(), each.device.index) for each in torch.DataLoader([torch.Tensor(7)])])"""
        self.assertEqual(run(job).stdout, "[('cpu:7', 0)]\n")
        tuned = run(job, ONPAR_PREFETCH="on", LOCAL_RANK="1")
        self.assertEqual(tuned.stdout, "[('cuda:7', 1)]\n")
        self.assertIn("onpar: prefetching", tuned.stderr)


class Bind(unittest.TestCase):
    def machine(self, gpu_cpus, siblings):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        files = {f"devices/system/cpu/cpu{cpu}/topology/thread_siblings_list": text for cpu, text in siblings.items()}
        for index, (kind, cpus) in enumerate([("0x068000", "0"), *(("0x030200", each) for each in gpu_cpus)]):
            facts = {"vendor": "0x10de", "class": kind, "local_cpulist": cpus}
            files |= {f"bus/pci/devices/0000:0{index}:00.0/{name}": text for name, text in facts.items()}
        for name, text in files.items():
            Path(folder.name, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder.name, name).write_text(text + "\n")
        return Path(folder.name)

    def test_each_rank_gets_whole_cores_beside_its_gpu(self):
        siblings = {cpu: f"{cpu % 8},{cpu % 8 + 8}" for cpu in range(16)}
        system = self.machine(["0-3,8-11"] * 2 + ["4-7,12-15"] * 2, siblings)

        def choose(mode, rank, allowed=16, **variables):
            return onpar_bind.choose(mode, rank, set(range(allowed)), variables, system)

        self.assertEqual(choose("node", 1)[0], {0, 1, 2, 3, 8, 9, 10, 11})
        self.assertEqual(choose("cores", 1)[0], {2, 3, 10, 11})
        self.assertEqual(choose("apart", 2), [{4, 12}, {5, 13}])
        self.assertEqual(choose("cores", 0, CUDA_VISIBLE_DEVICES="3,1")[0], {6, 7, 14, 15})
        self.assertEqual(choose("node", 0, CUDA_VISIBLE_DEVICES="GPU-1234"), [])
        self.assertEqual(choose("node", 3, allowed=4), [])

    def test_a_rank_and_its_children_really_move_apart(self):
        cpus = sorted(os.sched_getaffinity(0))[:2]
        if len(cpus) < 2:
            self.skipTest("it needs two CPUs")
        system = self.machine([f"{cpus[0]},{cpus[1]}"], {cpu: str(cpu) for cpu in cpus})
        job = f"""import onpar_bind, os, pathlib
onpar_bind.bind("apart", pathlib.Path("{system}"))
if os.fork():
    os.wait()
print(*os.sched_getaffinity(0))"""
        self.assertEqual(run(job, LOCAL_RANK="0").stdout, f"{cpus[1]}\n{cpus[0]}\n")


if __name__ == "__main__":
    unittest.main()
