import os
import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
DIST = PROJECT / "dist"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "onpar/release"

sys.path += [str(PROJECT / "scripts"), str(PROJECT / "cmake")]


def compiler(arch):
    return CACHE / f"gcc-14-{arch}/bin/{arch}-conda-linux-gnu-g++"


def sysroot(arch):
    return CACHE / f"gcc-14-{arch}/{arch}-conda-linux-gnu/sysroot"


def released(arch):
    return PROJECT / f"build-release-{arch}/onpar"


def run(*command, code=0, **options):
    """What the command printed. It must end with that code."""
    ended = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert ended.returncode == code, f"{command} ended with {ended.returncode}:\n{ended.stdout[-3000:]}{ended.stderr}"
    return ended.stdout + ended.stderr
