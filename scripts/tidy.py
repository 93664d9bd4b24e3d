"""Runs clang-tidy on the project's translation units, skipping those that passed before with the same inputs.

usage: tidy.py [PATH...]   Only the units under the paths; all of them by default.
"""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "onpar" / "tidy"
TIDY = "clang-tidy-19"
# The compile commands are GCC's; cmake/compiler.cmake gives the reason for the second flag.
CLANG_FLAGS = ["--extra-arg=-Wno-unknown-warning-option", "--extra-arg=-Wno-deprecated-declarations"]


def fingerprint(unit: dict[str, str], settings: bytes) -> str:
    """A digest of the unit's flags, source and project headers that is the same in every clone."""
    command = shlex.split(unit["command"])
    flags = command[: command.index("-o")]
    rule = subprocess.run([*flags, "-MM", unit["file"]], cwd=BUILD, capture_output=True, text=True, check=True).stdout
    digest = hashlib.sha256(settings + " ".join(flags).replace(str(ROOT), "").encode())
    for name in shlex.split(rule.replace("\\\n", " "))[1:]:
        digest.update((BUILD / name).read_bytes())
    return digest.hexdigest()


def passes(unit: dict[str, str], settings: bytes) -> bool:
    stamp = PASSED / fingerprint(unit, settings)
    if stamp.exists():
        return True
    command = [TIDY, "-p", str(BUILD), "--quiet", *CLANG_FLAGS, unit["file"]]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(done.stdout or done.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    wanted = [Path(name).resolve() for name in sys.argv[1:]] or [ROOT]
    units = json.loads((BUILD / "compile_commands.json").read_text())
    units = [unit for unit in units if any(Path(unit["file"]).is_relative_to(path) for path in wanted)]
    units = [unit for unit in units if not Path(unit["file"]).is_relative_to(BUILD)]
    version = subprocess.run([TIDY, "--version"], capture_output=True, check=True).stdout.splitlines()[0]
    settings = version + (ROOT / ".clang-tidy").read_bytes()
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(int(os.environ.get("JOBS", os.cpu_count() or 1))) as pool:
        results = list(pool.map(lambda unit: passes(unit, settings), units))
    print(f"clang-tidy: {results.count(True)} of {len(results)} files are clean")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
