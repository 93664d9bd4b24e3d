"""Records under a real srun and a real mpirun. All the tasks are on this machine, so they share one node's evidence."""

import json
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

ONPAR = Path(__file__).resolve().parents[2] / "build/onpar"
SRUN = ["srun", "--nodes=2", "--ntasks-per-node=2", "--job-name=recorded"]
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "4"]
MPIRUN += ["--mca", "plm", "isolated", "--mca", "oob_tcp_if_include", "lo"]

# No task goes on before all four are there, or one could finish before another's recorder had started.
MEET = 'touch "here.$$"; until [ "$(ls here.* | wc -l)" = 4 ]; do sleep 0.05; done'
STEPS = 'for n in $(seq 12); do echo "iteration $n/12 | elapsed time per iteration (ms): 250.0 |"; done'


class Record(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def start(self, launcher, script):
        command = [*launcher, ONPAR, "record", "-o", "out", "--no-perf", "--", "sh", "-c", script]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return self.enterContext(subprocess.Popen(command, cwd=self.folder, text=True, **pipes))

    def exit_codes(self):
        manifests = self.folder.glob("out/*/*/recording.json")
        return {path.parent.name: json.loads(path.read_text())["exit_code"] for path in manifests}

    def check_one_folder_is_diagnosed(self, launcher):
        job = self.start(launcher, f"{MEET}; {STEPS}")
        output, errors = job.communicate(timeout=120)
        self.assertEqual((job.returncode, output.count("iteration 12/12")), (0, 4), errors)
        self.assertEqual(self.exit_codes(), {f"task{task}": 0 for task in range(4)})
        for name in ("snapshot.json.gz", "samples.jsonl"):
            self.assertEqual(len(list(self.folder.rglob(name))), 1, name)
        done = subprocess.run([ONPAR, "diagnose", self.folder / "out", "--json"], capture_output=True, check=False)
        step = json.loads(done.stdout)["diagnose"]["run"]["step"]
        self.assertEqual((step["mean_ms"], step["runs"]), (250, 1))

    def test_srun(self):
        self.check_one_folder_is_diagnosed(SRUN)

    def test_mpirun(self):
        self.check_one_folder_is_diagnosed(MPIRUN)

    def test_srun_sees_the_exit_code_of_the_job(self):
        job = self.start(SRUN, f"{MEET}; exit $SLURM_PROCID")
        job.communicate(timeout=120)
        self.assertEqual(job.returncode, 3)
        self.assertEqual(self.exit_codes(), {f"task{task}": task for task in range(4)})

    def test_a_signal_from_scancel_reaches_each_task_once(self):
        job = self.start(SRUN, f"trap 'echo saving; got=1' USR1; {MEET}; until [ $got ]; do sleep 0.05; done; sleep 1")
        deadline = time.monotonic() + 60
        while len(list(self.folder.glob("here.*"))) < 4 and time.monotonic() < deadline:
            time.sleep(0.05)
        subprocess.run(["scancel", "--signal=USR1", "--name=recorded"], check=True)
        output, errors = job.communicate(timeout=120)
        self.assertEqual(output, "saving\n" * 4, errors)
