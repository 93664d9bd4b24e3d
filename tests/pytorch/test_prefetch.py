"""The tuner's prefetch in the real PyTorch. Without a GPU, only the copy to it is a stand-in."""

import copy
import io
import os
import random
import subprocess
import sys
import unittest
from concurrent.futures import Future
from pathlib import Path
from unittest import mock

MODULES = Path(__file__).resolve().parents[2] / "src/plugins/python"
sys.path.insert(0, str(MODULES))

import onpar_prefetch  # noqa: E402
import torch  # noqa: E402
from torch.utils.data import DataLoader, Dataset, IterableDataset, Sampler, Subset, TensorDataset  # noqa: E402

HAS_GPU = torch.cuda.is_available()
GPU = "cuda" if HAS_GPU else "cpu:1"
PLAIN = DataLoader.__iter__


class HostLink:
    def __init__(self, device):
        pass

    def is_usable(self):
        return True

    def send(self, tensor):
        sent = Future()
        sent.set_result(tensor.clone())
        return sent

    def receive(self, sent):
        return sent.result()


def setUpModule():
    if not HAS_GPU:
        onpar_prefetch._Link = HostLink
        onpar_prefetch._gpu_in = lambda device: device if device == torch.device(GPU) else None
    DataLoader.__iter__ = lambda loader: onpar_prefetch.ahead(loader, PLAIN, lambda: None)


def numbers(count=8):
    return TensorDataset(torch.arange(float(count)), torch.arange(count))


class Stream(IterableDataset):
    position = 0

    def __iter__(self):
        while True:
            self.position += 1
            yield torch.tensor(self.position - 1)


class Cursor(Dataset):
    def __init__(self):
        self.position = 0

    def __len__(self):
        return 8

    def __getitem__(self, index):
        self.position += 1
        return torch.tensor(index)


class Saved(Cursor):
    def state_dict(self):
        return self.position


class Resumable(Sampler):
    position = 0

    def __iter__(self):
        for index in range(8):
            self.position = index + 1
            yield index


class Prefetch(unittest.TestCase):
    def setUp(self):
        link = onpar_prefetch._Link
        self.received = self.enterContext(mock.patch.object(link, "receive", autospec=True, side_effect=link.receive))

    def test_the_job_gets_the_same_batches_and_only_what_it_moves_is_copied(self):
        for workers in (0, 1):
            self.received.reset_mock()
            loader = DataLoader(numbers(), shuffle=True, num_workers=workers)
            torch.manual_seed(0)
            expected = [(x.item(), y.item()) for x, y in PLAIN(loader)]
            torch.manual_seed(0)
            self.assertEqual([(x.to(GPU, torch.half).item(), y.numpy()[0]) for x, y in loader], expected)
            self.assertEqual(self.received.call_count, 6)

    def test_a_saved_position_is_never_ahead(self):
        stream, cursor, saved, sampler = Stream(), Cursor(), Saved(), Resumable()
        for keeper, loader in (
            (stream, DataLoader(stream)),
            (cursor, DataLoader(Subset(cursor, range(8)))),
            (saved, DataLoader(saved)),
            (sampler, DataLoader(range(8), sampler=sampler)),
        ):
            for _, batch in zip(range(6), loader, strict=False):
                self.assertEqual(batch.to(GPU).item() + 1, keeper.position)
        for _, batch in zip(range(4), onpar_prefetch.Prefetcher(DataLoader(stream), GPU), strict=False):
            self.assertEqual(batch.item() + 1, stream.position)

    def test_a_saved_random_state_is_never_ahead(self):
        for draw in (random.random, lambda: torch.rand(()).item()):
            loader = DataLoader(range(6), collate_fn=lambda _, draw=draw: torch.tensor(draw()))
            runs = []
            for batches in (PLAIN, iter):
                random.seed(0)
                torch.manual_seed(0)
                runs.append([(batch.to(GPU).item(), draw()) for batch in batches(loader)])
            self.assertEqual(*runs)

    def test_a_batch_stays_a_host_tensor(self):
        for index, (x, _) in enumerate(DataLoader(numbers())):
            saved = io.BytesIO()
            torch.save(x, saved)
            saved.seek(0)
            for made in (torch.load(saved), copy.deepcopy(x), x + 0, x[:]):
                self.assertIs(type(made), torch.Tensor)
            self.assertEqual((x.to(GPU).item(), x.numpy()[0], repr(x)), (index, index, f"tensor([{index}.])"))
        self.assertEqual(self.received.call_count, 6)

    def test_an_edit_on_the_host_reaches_the_gpu(self):
        edits = (lambda x: x.add_(1), lambda x: x[:].add_(1), lambda x: x.data.add_(1), lambda x: x.numpy().__iadd__(1))
        for edit in edits:
            for index, (x, _) in enumerate(DataLoader(numbers())):
                edit(x)
                self.assertEqual(x.to(GPU).item(), index + 1)

    def test_a_buffer_that_is_filled_again_is_not_drawn_early(self):
        buffer = torch.zeros(1)
        loader = DataLoader(range(6), collate_fn=lambda indices: buffer.fill_(indices[0]))
        self.assertEqual([(x.to(GPU).item(), x.item()) for x in loader], [(index, index) for index in range(6)])

    def test_an_error_is_raised_where_the_loader_would(self):
        loader = DataLoader(range(8), collate_fn=lambda indices: torch.tensor(1 / (4 - indices[0])))
        for batches in (iter(loader), iter(onpar_prefetch.Prefetcher(PLAIN(loader), GPU))):
            self.assertEqual([next(batches).to(GPU).item() for _ in range(4)][-1], 1)
            self.assertRaises(ZeroDivisionError, next, batches)

    def test_a_prefetcher_keeps_order_and_shape(self):
        loader = [{"x": (torch.tensor(index), "name"), "y": [torch.tensor(-index)]} for index in (1, 2)]
        self.assertEqual(list(onpar_prefetch.Prefetcher(loader, GPU)), loader)
        self.assertEqual(self.received.call_count, 4)

    def test_a_compiled_step_takes_a_batch_whole(self):
        step = torch.compile(lambda x: x.to(GPU) * 2, backend="eager", fullgraph=True)
        self.assertEqual([step(x).item() for x, _ in DataLoader(numbers(4))], [0, 2, 4, 6])

    def test_every_launcher_names_the_gpu(self):
        gpus = mock.patch.multiple(torch.cuda, current_device=lambda: 0, device_count=lambda: 4)
        for name in ("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"):
            with gpus, mock.patch.dict(os.environ, {"SLURM_LOCALID": "1", name: "3"}, clear=True):
                self.assertEqual(onpar_prefetch._own_device().index, 3)

    def test_a_job_needs_no_edit(self):
        job = """import importlib.util, sys
assert importlib.util.find_spec("torch") and "torch" not in sys.modules
import torch
print(type(iter(torch.utils.data.DataLoader([7]))).__module__)"""
        environment = os.environ | {"PYTHONPATH": str(MODULES), "ONPAR_PREFETCH": "on"}
        self.assertEqual(subprocess.check_output([sys.executable, "-Bc", job], env=environment), b"onpar_prefetch\n")

    @unittest.skipUnless(HAS_GPU, "it needs a GPU")
    def test_a_graph_can_be_captured_while_a_copy_is_under_way(self):
        static = torch.zeros(1, device=GPU)
        # Each is larger than the last, so each needs new pinned and device memory.
        for batch in DataLoader([torch.ones(2**22 << size) for size in range(6)], batch_size=None):
            static.copy_(batch.cuda()[:1])
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.stream(torch.cuda.Stream()):
                graph.capture_begin()
                for _ in range(3000):
                    static.add_(1)
                graph.capture_end()
            torch.cuda.synchronize()
            graph.replay()
            self.assertEqual(static.item(), 3001)
        self.assertEqual(self.received.call_count, 4)
