"""`onpar tune job` on a real PyTorch job that sets no seed, logs nothing and would run for an hour."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ONPAR = os.environ.get("ONPAR", Path(__file__).resolve().parents[2] / "build/onpar")

JOB = """
import sys, time, torch
class Noisy(torch.utils.data.Dataset):
    def __len__(self): return int(sys.argv[1])
    def __getitem__(self, index):
        time.sleep(0.05)
        return 1 + torch.rand(256) / 100
model = torch.nn.Linear(256, 1)
optimizer = torch.optim.SGD(model.parameters(), 1e-5)
for batch in torch.utils.data.DataLoader(Noisy()):
    (model(batch) - 5).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
    torch.save(model, "model.pt") if len(sys.argv) > 2 else None
open("finished", "w").close()
"""


class Tune(unittest.TestCase):
    def test_a_tier_is_measured_at_once_and_kept_when_it_is_allowed(self):
        work = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (work / "job.py").write_text(JOB)
        left_out = {f"ONPAR_{name}": "off" for name in ("COMPILE", "BF16", "FUSED_OPTIMIZER", "GRAPHS")}

        def tune(*flags):
            command = [ONPAR, "tune", "job", "--json", "--memory", "fixes.db", *flags, "--"]
            command += [sys.executable, "job.py", "70000"]
            result = json.loads(subprocess.check_output(command, cwd=work, env=os.environ | left_out))
            return result["summary"], result["tune"]

        summary, first = tune()
        self.assertIn("with --allow sampling", summary)
        self.assertEqual((first["kept"], first["output_check"], first.get("spread")), ({}, "losses", None))
        self.assertEqual([list(tier["settings"]) for tier in first["tiers"]], [[], [], [], ["ONPAR_WORKERS"]])
        self.assertGreater(first["tiers"][3]["difference"], 0)
        screenings = sorted(work.glob("onpar-tune/trials/screen-*"))

        _, second = tune("--allow", "sampling")
        self.assertEqual((list(second["kept"]), second["kept_tier"]), (["ONPAR_WORKERS"], "sampling"))
        self.assertEqual(sorted(work.glob("onpar-tune*/trials/screen-*")), screenings)
        self.assertIn("num_workers=", second["edits"][0]["code"])
        self.assertFalse((work / "finished").exists())

        command = [work / "onpar-tune/launch.sh", sys.executable, "job.py", "4", "save"]
        said = subprocess.run(command, cwd=work, stderr=subprocess.PIPE, text=True, check=True).stderr
        self.assertIn("ONPAR_WORKERS is in use", said)
        self.assertNotIn(b"onpar", (work / "model.pt").read_bytes())


if __name__ == "__main__":
    unittest.main()
