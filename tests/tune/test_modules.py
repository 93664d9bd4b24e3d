"""The Python modules that the tuner puts into a job, on a fake PyTorch."""

import os
import subprocess
import sys
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
FOLDERS = [str(HERE.parent.parent / "src/tune/python"), str(HERE / "fake_torch")]
sys.path[:0] = FOLDERS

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


if __name__ == "__main__":
    unittest.main()
