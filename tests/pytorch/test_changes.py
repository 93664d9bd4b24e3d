"""Each of the tuner's changes in the real PyTorch, through training, evaluation, a save and a resume."""

import functools
import json
import os
import re
import subprocess
import sys
import unittest
from pathlib import Path

import torch

HERE = Path(__file__).resolve().parent
MODULES = HERE.parents[1] / "src/plugins/python"
needs_gpu = unittest.skipUnless(torch.cuda.is_available(), "it needs a GPU")
TWO_RANKS = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]


def python(arguments, settings):
    variables = dict(setting.split("=") for setting in settings.split())
    variables |= {"PYTHONPATH": str(MODULES), "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-B", *arguments], env=os.environ | variables, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return [json.loads(line) for line in done.stdout.splitlines() if re.match(r"\{|\[[^A-Z]", line)], done.stderr


@functools.cache
def job(settings, mode=""):
    ranks, said = python([*TWO_RANKS * bool(mode), HERE / "changed_job.py", mode], settings)
    return sorted(ranks, key=lambda rank: rank["batches"]), said


class Changes(unittest.TestCase):
    def check(self, settings, tolerance, mode=""):
        ranks, said = job(settings, mode)
        self.assertNotIn("steps aside", said)
        for name in (setting.split("=")[0] for setting in settings.split() if setting.startswith("ONPAR_")):
            self.assertIn(f"onpar: {name} is in use", said)
        own = " ".join(setting for setting in settings.split() if not setting.startswith("ONPAR_"))
        for ours, plain in zip(ranks, job(own, mode)[0], strict=True):
            for key in ("checkpoint", "batches", "later_batches", "pickle_names_onpar"):
                self.assertEqual(ours.get(key), plain.get(key), key)
            self.assertEqual(ours["resumed_batches"], ours["later_batches"])
            for key in ("losses", "evaluation", "later_losses", "resumed_losses"):
                torch.testing.assert_close(
                    ours[key], plain[key], rtol=tolerance, atol=0, msg=lambda it, key=key: key + it
                )
            self.assertEqual(ours["weights"], ranks[0]["weights"])

    def test_workers_and_the_collector_and_the_allocator(self):
        self.check("ONPAR_WORKERS=2 ONPAR_GC_FREEZE=on ONPAR_KEEP_CACHE=on", 0)

    def test_fused_optimizer(self):
        self.check("ONPAR_FUSED_OPTIMIZER=on ONPAR_CHANNELS_LAST=on", 1e-4)

    def test_kernels_that_round_differently(self):
        self.check("ONPAR_PAD=on ONPAR_CHANNELS_LAST=on ONPAR_CUDNN_BENCHMARK=on ONPAR_SDPA=flash", 1e-4)

    def test_lower_precision(self):
        self.check("ONPAR_TF32=on ONPAR_BF16=on", 1e-2)

    def test_compiled_whole_with_the_same_dropout(self):
        self.check("ONPAR_COMPILE=model ONPAR_PAD=on ONPAR_CHANNELS_LAST=on DROPOUT=on", 1e-4)

    def test_compiled_by_block(self):
        self.check("ONPAR_COMPILE=blocks", 1e-4)

    def test_ddp_with_a_short_last_step(self):
        self.check("ONPAR_DDP_BUCKETS=100 ONPAR_NO_SYNC=on", 1e-4, "ddp")

    def test_compressed_gradients(self):
        self.check("ONPAR_COMPRESS=on", 1e-2, "ddp")

    def test_fsdp_prefetch(self):
        self.check("ONPAR_FSDP_PREFETCH=on", 0, "fsdp")

    @needs_gpu
    def test_copies(self):
        self.check("ONPAR_PIN=on ONPAR_PREFETCH=on", 0)
        self.check("ONPAR_ASYNC_COPY=on", 0)

    @needs_gpu
    def test_graphs_keep_the_bits_through_dropout_and_accumulation(self):
        self.check("ONPAR_GRAPHS=on DROPOUT=on", 0)

    @needs_gpu
    def test_graphs_around_everything(self):
        self.check("ONPAR_GRAPHS=on ONPAR_COMPILE=model ONPAR_BF16=on ONPAR_PAD=on ONPAR_FUSED_OPTIMIZER=on", 1e-2)

    @needs_gpu
    def test_graphs_under_ddp(self):
        self.check("ONPAR_GRAPHS=on", 0, "ddp")


class OddJobs(unittest.TestCase):
    """Whatever a job does after the trials have ended, it gets what it would without the changes."""

    def same(self, script, settings):
        outcomes, said = python([HERE / script], settings)
        for ours, plain in zip(outcomes, python([HERE / script], "")[0], strict=True):
            self.assertEqual(ours, plain)
        return said

    @needs_gpu
    def test_under_graphs(self):
        said = self.same("odd_jobs.py", "ONPAR_GRAPHS=on")
        self.assertEqual(said.count("is in use"), 11, said)
        self.assertEqual(said.count("steps aside"), 6, said)

    @needs_gpu
    def test_graphs_replay_a_model_that_gives_logits_and_a_loss_however_it_is_wrapped(self):
        script = """
import os, torch
class Net(torch.nn.Linear):
    def forward(self, x):
        logits = super().forward(x)
        return logits, logits.square().mean()
replays, plain = [], torch.cuda.CUDAGraph.replay
torch.cuda.CUDAGraph.replay = lambda graph: (replays.append(1), plain(graph))
for wrap in (lambda it: it, torch.compile, lambda it: torch.nn.DataParallel(it, [0])):
    model = wrap(Net(8, 8).cuda())
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(10):
        replays.clear()
        model(torch.ones(4, 8, device="cuda"))[1].backward()
    print([len(replays)])"""
        self.assertEqual(python(["-c", script], "ONPAR_GRAPHS=on")[0], [[2]] * 3)

    def test_a_model_inside_data_parallel_and_a_loader_with_persistent_workers_are_changed(self):
        script = """
import torch
class Workers(torch.utils.data.Dataset):
    def __len__(self): return 8
    def __getitem__(self, _): return torch.utils.data.get_worker_info().num_workers
loader = torch.utils.data.DataLoader(Workers(), num_workers=1, persistent_workers=True)
print([int(max(loader)), int(max(loader))])
model = torch.nn.Linear(8, 8).to("cuda" if torch.cuda.is_available() else "cpu")
torch.nn.DataParallel(model, [0])(torch.ones(1, 8))"""
        outcome, said = python(["-c", script], "ONPAR_WORKERS=2 ONPAR_BF16=on")
        self.assertEqual(outcome, [[2, 2]])
        self.assertIn("ONPAR_BF16 is in use", said)

    def test_a_call_that_fails_is_made_again_without_the_change(self):
        script = """
import torch
class Net(torch.nn.Conv2d):
    def forward(self, x): return super().forward(x).view(2, -1)
torch.manual_seed(0)
print(Net(3, 4, 1)(torch.ones(2, 3, 2, 2)).tolist())"""
        outcome, said = python(["-c", script], "ONPAR_CHANNELS_LAST=on")
        self.assertEqual(outcome, python(["-c", script], "")[0])
        self.assertIn("ONPAR_CHANNELS_LAST steps aside: RuntimeError: view size", said)

    def test_generate_gets_its_weights_back(self):
        script = """
import torch, transformers
torch.manual_seed(0)
config = transformers.LlamaConfig(hidden_size=32, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2)
model = transformers.LlamaForCausalLM(config).eval()
print([list(model.generate(torch.ones(1, size).long(), max_new_tokens=3, min_new_tokens=3).shape) for size in (2, 5)])
print([it.double().sum().item() for it in model.state_dict().values()])"""
        outcome, said = python(["-c", script], "ONPAR_BF16=on ONPAR_COMPILE=generate")
        self.assertEqual(outcome, python(["-c", script], "")[0])
        self.assertEqual(said.count("is in use"), 2, said)


class Internals(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        sys.path.insert(0, str(MODULES))
        cls.addClassCleanup(sys.path.remove, str(MODULES))

    def fused(self, function, *constants):
        """How many were replaced, and whether the kernel was told that the mask is causal."""
        from onpar_changes import attention  # noqa: PLC0415

        seen = []

        def backend(graph, inputs):
            seen.extend((attention.fuse(graph, inputs, constants), "is_causal = True" in graph.code))
            return graph

        torch.manual_seed(0)
        inputs = torch.randn(3, 2, 2, 8, 4).unbind()
        torch._dynamo.reset()
        ours = torch.compile(function, backend=backend, fullgraph=True)(*inputs)
        torch.manual_seed(0)
        torch.randn(3, 2, 2, 8, 4)
        torch.testing.assert_close(ours, function(*inputs))
        return tuple(seen)

    def test_attention_is_fused_only_where_it_is_the_same(self):
        below, bias = torch.ones(8, 8).tril(), torch.randn(8, 8)
        window = below.triu(-2)
        cases = {
            (1, False): [
                lambda q, k, v: (q @ k.transpose(-1, -2) * 0.3).softmax(-1) @ v,
                lambda q, k, v: torch.softmax(q[0] @ k[0].transpose(1, 2) / 2 + bias, dim=2) @ v[0],
                lambda q, k, v: torch.einsum("bhij,bhjd->bhid", torch.einsum("bhid,bhjd->bhij", q, k).softmax(-1), v),
                lambda q, k, v: (q @ k.mT).masked_fill(window == 0, -torch.inf).softmax(-1) @ v,
            ],
            (1, True): [
                lambda q, k, v: (q @ k.mT / 2).masked_fill(below[:8, :8] == 0, -1e9).softmax(-1) @ v,
                lambda q, k, v: (q @ k.mT).masked_fill(torch.ones(8, 8).triu(1).bool(), -torch.inf).softmax(-1) @ v,
            ],
            (0, False): [
                lambda q, k, v: (q @ k.mT).softmax(-2) @ v,
                lambda q, k, v: ((q @ k.mT + bias) * 0.5).softmax(-1) @ v,
                lambda q, k, v: (q @ k.mT).masked_fill(below == 1, -1e9).softmax(-1) @ v,
                lambda q, k, v: (q @ k.mT).tanh().softmax(-1) @ v,
                lambda q, k, v: nn_dropout((q @ k.mT).softmax(-1), 0.5) @ v,
                lambda q, k, v: ((weights := (q @ k.mT).softmax(-1)) @ v, weights),
            ],
        }
        nn_dropout = torch.nn.functional.dropout
        for expected, functions in cases.items():
            for function in functions:
                with self.subTest(line=function.__code__.co_firstlineno):
                    self.assertEqual(self.fused(function, below, window), expected)

    def test_what_a_forward_pass_can_read_is_watched(self):
        from onpar_changes.python_state import PythonState  # noqa: PLC0415

        schedule, scale = {"rate": [1]}, 1

        class Net(torch.nn.Linear):
            def forward(self, x):
                return self.scaled(x) * schedule["rate"][0] * SHIFT

            def scaled(self, x):
                return x * scale

        def rescale():
            nonlocal scale
            scale = 2

        net = Net(2, 2)
        for change in (
            rescale,
            lambda: schedule["rate"].__setitem__(0, 2),
            lambda: globals().update(SHIFT=2),
            lambda: setattr(net, "in_features", 3),
            lambda: net.weight.requires_grad_(False),
            lambda: setattr(net.bias, "data", torch.zeros(2)),
            net.eval,
            lambda: net.register_forward_hook(print),
        ):
            state = PythonState(net)
            net.weight.data += 1
            self.assertFalse(state.has_changed())
            change()
            self.assertTrue(state.has_changed(), change)


SHIFT = 1
