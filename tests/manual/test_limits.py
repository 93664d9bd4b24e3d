"""Input past each documented limit is refused with the limit's name, by a process that may not map 2 GB."""

import gzip
import socket
import subprocess

from pages import ONPAR, ROOT, FolderCase

MIB = 1 << 20
TRACE = b'{"schemaVersion": 1, "traceEvents": [{"ph": "X", "cat": "kernel", "ts": 1, "dur": 1, '
RESULT = b'{"schema": "onpar.result/1", "x": '
SNAPSHOT = b'{"schema": "onpar.snapshot/1", "values": {'
ENVELOPE = b'{"payloadType": "application/vnd.in-toto+json", "payload": '
SWEEP = (ROOT / "examples/all_reduce.log").read_bytes().splitlines(keepends=True)
SWEEP_ROW = next(line for line in SWEEP if not line.startswith(b"#"))
SWEEP_HEAD = b"".join(SWEEP[: SWEEP.index(SWEEP_ROW)])

AUDIT = ["audit"]
DIAGNOSE = ["diagnose"]
BRIEF = ["plan", "cost"]
CONFIG = ["plan", "serve", "--gpu", "h100-sxm", "--model"]
EXPECT = ["audit", "examples/planted-faults.snapshot.json.gz", "--expect"]
SPEC = ["accept", "--dry-run"]
VERIFY = ["verify", "--key", ROOT / "tests/frozen/1/signer.pub"]
# The file is refused before anything is sent, so the port needs only to be ours.
UNUSED = socket.create_server(("127.0.0.1", 0))
LOAD = ["load", f"127.0.0.1:{UNUSED.getsockname()[1]}", "--model", "m", "--trace"]

# The command, how the file starts, what then fills it, how often, and what the refusal says.
LIMITS = [
    (DIAGNOSE, TRACE + b'"args": ', b"[", MIB, "64"),
    (DIAGNOSE, TRACE + b'"name": "', b"k", 70 * MIB, "64 MiB"),
    (DIAGNOSE, b"step,ms\n1,5\n2,5\n", b"7", 5 * MIB, "4 MiB"),
    (DIAGNOSE, TRACE + b'"name": "k"}', b" ", 600 * MIB, "limit"),
    (DIAGNOSE, b"step,ms\n1,5\n2,5\n", b" " * 1023 + b"\n", 600 * 1024, "200 times"),
    (DIAGNOSE, SWEEP_HEAD, SWEEP_ROW, 200_100, "200,000"),
    (DIAGNOSE, b"node_a,node_b,busbw_GBps\n", b"n1,n2,45\n", 2_100_000, "2,000,000"),
    (AUDIT, SNAPSHOT + b'"a": "', b"b", 70 * MIB, "64 MiB"),
    (AUDIT, SNAPSHOT + b'"a": ', b"[", MIB, "damaged"),
    (AUDIT, b"", b"[    0.000000] x\n", 4_100_000, "4,000,000"),
    (AUDIT, b"", b"[    0.000000] " + b"x" * 1008 + b"\n", 270 * 1024, "256 MiB"),
    (BRIEF, b"", b"#", 2 * MIB, "1 MiB"),
    (BRIEF, b"a", b".a", 100_000, "dots"),
    (BRIEF, b"a = ", b"[", 100_000, "256"),
    (BRIEF, b"", b"[[shape]]\ngpus = 1\n", 300, "256"),
    (EXPECT, b"a", b".a", 100_000, "dots"),
    (SPEC, b"", b"#", 2 * MIB, "1 MiB"),
    (SPEC, b"a = ", b"[", 100_000, "256"),
    (SPEC, b"cluster.nodes = 'n[1-99999]'", b"\n", 1, "8,192"),
    (CONFIG, b'{"model_type": "llama", "a": "', b"b", 17 * MIB, "16 MiB"),
    (CONFIG, b'{"model_type": "llama", "a": ', b"[", MIB, "64"),
    (VERIFY, ENVELOPE + b'"', b"A", 65 * MIB, "64 MiB"),
    (VERIFY, ENVELOPE, b"[", MIB, "64"),
    (["report", "--format", "markdown"], RESULT, b"[", MIB, "64"),
    (["report", "--format", "markdown"], RESULT + b'"', b"b", 260 * MIB, "MiB"),
    (["prove"], b"", b"#", 70 * 1024, "64 KiB"),
    (LOAD, b"TIMESTAMP,ContextTokens,GeneratedTokens\n", b"7", 5 * MIB, "4 MiB"),
    (LOAD, b'[{"conversations": [{"from": "human", "value": "', b"b", 33 * MIB, "32 MiB"),
]


def packed(start, filler, count):
    """One compressed megabyte over and over, which takes no time to make."""
    each = max(MIB // len(filler), 1)
    return gzip.compress(start + filler * (count % each), 1) + gzip.compress(filler * each) * (count // each)


class Limits(FolderCase):
    def test_each_limit_is_refused_by_name(self):
        self.new_folder()
        for command, start, filler, count, named in LIMITS:
            with self.subTest(command=command[0], start=start[:50], filler=filler[:20]):
                (self.folder / "input.toml").write_bytes(packed(start, filler, count))
                limited = ["bash", "-c", 'ulimit -v 2000000; exec "$@"', "bash", ONPAR, *command, "input.toml"]
                done = subprocess.run(
                    limited, cwd=self.folder, capture_output=True, text=True, timeout=120, check=False
                )
                self.assertIn(done.returncode, (1, 2) if command is VERIFY else (2,), done.stderr + done.stdout[:300])
                self.assertIn(named, done.stderr + done.stdout)
                self.assertIn("input.toml", done.stderr + done.stdout)
