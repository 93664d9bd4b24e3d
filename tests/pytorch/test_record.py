"""The module that `onpar record` loads into a job, under the real frameworks."""

import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

ONPAR = os.environ.get("ONPAR", str(Path(__file__).resolve().parents[2] / "build/onpar"))
JOBS = Path(__file__).with_name("jobs.py")
TWO_RANKS = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]


def line_with(text: str) -> str:
    number = next(number for number, line in enumerate(JOBS.read_text().splitlines(), 1) if text in line)
    return f"jobs.py({number})"


def printed_losses(output: str) -> list[str]:
    return re.findall(r"^step \d+ loss (\S+)", output, re.MULTILINE)


class Recorded(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def call(self, *words: Any, **variables: str) -> subprocess.CompletedProcess[str]:
        environment = {**os.environ, "OMP_NUM_THREADS": "1", **variables}
        return subprocess.run(
            words, cwd=self.folder, env=environment, capture_output=True, text=True, timeout=600, check=False
        )

    def diagnose(self, *python: Any, flags: tuple[str, ...] = (), **variables: str) -> Any:
        done = self.call(
            ONPAR, "diagnose", "--json", "--record-to", "out", *flags, "--", sys.executable, *python, **variables
        )
        self.assertIn(done.returncode, (0, 3), done.stderr + done.stdout[:2000])
        self.output, self.result = done.stderr, json.loads(done.stdout)
        self.assertNotIn("module stopped", done.stdout)
        return self.result["diagnose"]["run"]["recorded"]

    def rows(self, name: str = "steps*.jsonl") -> list[Any]:
        lines = next(self.folder.glob("out/*/*/" + name)).read_text().splitlines()
        return [entry["step"] for entry in map(json.loads, lines) if "step" in entry]

    def steps_with(self, key: str) -> list[int]:
        return [row["number"] for row in self.rows() if key in row]

    def pause(self, recorded: Any, finding: str) -> Any:
        self.assertIn(finding, [it["id"] for it in self.result["findings"]])
        return next(it for it in recorded["pauses"] if it["id"] == finding)

    def test_micro_batches_are_one_step_and_the_losses_do_not_change(self) -> None:
        run = self.diagnose(JOBS, "accumulating", "30")
        self.assertEqual([run[key] for key in ("steps", "micro_batches", "samples", "tokens")], [30, 4, 16, 256])
        self.assertEqual((run["settings"]["optimizer"], run["settings"]["loader.batch_size"]), ("AdamW", "4"))
        plain = printed_losses(self.call(sys.executable, JOBS, "accumulating", "30").stdout)
        self.assertEqual((printed_losses(self.output), len(plain)), (plain, 30))

    def test_workers_that_start_in_a_later_epoch_free_nothing_of_the_recorders(self) -> None:
        script = """
import os, sys, torch
class Event:
    owner = os.getpid()
    def __del__(self):
        if os.getpid() != self.owner:
            os.abort()  # As a CUDA event does.
model = torch.nn.Linear(8, 8, device="cuda" if torch.cuda.is_available() else "cpu")
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for epoch in range(4):
    sys.modules["onpar_job.steps"].job.row["held"] = Event()
    for batch in torch.utils.data.DataLoader(torch.ones(10, 8), num_workers=1):
        model(batch.to(model.weight.device)).sum().backward()
        optimizer.step()"""
        self.assertEqual(self.diagnose("-c", script)["steps"], 40)

    def test_the_trainer_with_evaluation_and_a_save(self) -> None:
        run = self.diagnose(JOBS, "trainer", "20")
        self.assertEqual([run[key] for key in ("steps", "micro_batches", "samples")], [20, 4, 16])
        self.assertEqual((self.steps_with("evaluation_ms"), self.steps_with("checkpoint_ms")), ([9, 17], [13]))
        for row, printed in zip(self.rows(), printed_losses(self.output), strict=True):
            self.assertAlmostEqual(row["loss"], float(printed), places=3)

    def test_lightning_with_validation(self) -> None:
        run = self.diagnose(JOBS, "lightning", "20")
        self.assertEqual([run[key] for key in ("step_kind", "steps", "samples")], ["optimizer", 20, 4])
        self.assertEqual((self.steps_with("evaluation_ms"), self.steps_with("checkpoint_ms")), ([1, 11], [11]))

    def test_two_ranks_open_their_windows_at_the_same_step(self) -> None:
        self.call(
            ONPAR,
            "record",
            "-o",
            "out",
            "--no-perf",
            "--timeline",
            "all",
            "--",
            sys.executable,
            *TWO_RANKS,
            JOBS,
            "ddp",
            "30",
        )
        windows = [
            [row["number"] for row in self.rows(f"steps.rank{rank}.jsonl") if "in_window" in row] for rank in (0, 1)
        ]
        self.assertEqual((windows[0], len(windows[0])), (windows[1], 10))
        run = json.loads(self.call(ONPAR, "diagnose", "--json", "out").stdout)["diagnose"]["run"]["recorded"]
        self.assertEqual((run["ranks"], run["steps"], run["settings"]["backend"]), (2, 30, "gloo"))

    def test_generate(self) -> None:
        run = self.diagnose(JOBS, "generate", "12")
        self.assertEqual([run[key] for key in ("step_kind", "steps", "samples", "tokens")], ["generate", 12, 4, 24])

    def test_jax(self) -> None:
        run = self.diagnose(JOBS, "jitted", "30")
        self.assertEqual([run[key] for key in ("step_kind", "samples", "tokens")], ["jit", 4, 64])
        self.assertEqual([row["loss"] for row in self.rows()], [float(it) for it in printed_losses(self.output)[1:]])

    def test_a_slow_loader_has_its_line(self) -> None:
        pause = self.pause(self.diagnose(JOBS, "loop", "40", "loader"), "step.input-stall")
        self.assertIn(line_with("for batch in torch.utils.data.DataLoader"), pause["line"])

    def test_a_recompile_has_its_guard(self) -> None:
        pause = self.pause(self.diagnose(JOBS, "loop", "60", "recompile"), "step.recompile")
        self.assertIn("size mismatch", pause["detail"])

    def test_collections_have_their_line(self) -> None:
        pause = self.pause(self.diagnose(JOBS, "loop", "40", "gc"), "step.gc")
        self.assertIn(line_with("range(40_000)"), pause["line"])

    def test_a_run_that_is_cut_short_leaves_the_real_checkpoint(self) -> None:
        (self.folder / "model.pt").write_text("real")
        run = self.diagnose(JOBS, "loop", "5000", "save", flags=("--stop-after", "12"))
        self.assertEqual((run["steps"], self.steps_with("checkpoint_ms")), (12, [7]))
        self.assertEqual((self.folder / "model.pt").read_text(), "real")

    def test_tracing_compiling_and_saving_a_model_give_what_they_give_without_it(self) -> None:
        uses = JOBS.with_name("uses.py")
        recorded = self.call(ONPAR, "record", "-o", "out", "--no-perf", "--", sys.executable, uses)
        self.assertEqual(recorded.stdout, self.call(sys.executable, uses).stdout)
        self.assertIn("graph breaks", recorded.stdout)
        self.assertNotIn("module stopped", recorded.stderr)

    def test_the_users_sitecustomize_runs_and_nothing_loads_without_a_framework(self) -> None:
        (self.folder / "sitecustomize.py").write_text("MARK = 'theirs'")
        code = "import sitecustomize, sys; print(sitecustomize.MARK, 'onpar_job' in sys.modules)"
        done = self.call(ONPAR, "record", "-o", "out", "--", sys.executable, "-c", code, PYTHONPATH=str(self.folder))
        self.assertEqual(done.stdout, "theirs False\n")

    def test_an_unknown_version_runs_on_and_the_recording_says_why(self) -> None:
        (self.folder / "torch.py").write_text("__version__ = '1.13.1'")
        code = "import torch; print('ran')"
        done = self.call(ONPAR, "record", "-o", "out", "--", sys.executable, "-c", code)
        self.assertEqual((done.returncode, done.stdout), (0, "ran\n"))
        self.assertIn("1.13.1", next(self.folder.glob("out/*/*/recording.json")).read_text())
