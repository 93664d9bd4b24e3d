"""Runs clang-tidy on the project's translation units, skipping those that passed before with the same inputs.

usage: tidy.py [PATH...]   Only the units under the paths; all of them by default.
"""

import hashlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "onpar" / "tidy"
TIDY = "clang-tidy-19"
LLVM_HEADERS = "/usr/lib/llvm-19/include"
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


def build_plugin(settings: bytes) -> Path:
    """Builds the plugin once, and proves that clang-tidy still finds a planted fault with it loaded."""
    source = ROOT / "scripts" / "skip_system_headers.cpp"
    plugin = PASSED / f"{hashlib.sha256(settings + source.read_bytes()).hexdigest()}.so"
    if plugin.exists():
        return plugin
    with tempfile.TemporaryDirectory(dir=PASSED) as folder:
        built, planted = Path(folder) / "plugin.so", Path(folder) / "planted.cpp"
        subprocess.run(["g++", "-shared", "-fPIC", "-isystem", LLVM_HEADERS, source, "-o", built], check=True)
        planted.write_text("#include <string>\nbool is_blank(const std::string& text) { return text.size() == 0; }\n")
        command = [TIDY, f"--load={built}", f"--config-file={ROOT / '.clang-tidy'}", str(planted), "--"]
        if b"container-size-empty" not in subprocess.run(command, capture_output=True, check=False).stdout:
            sys.exit("clang-tidy misses a planted fault")
        return built.rename(plugin)


def passes(unit: dict[str, str], settings: bytes, plugin: Path) -> bool:
    stamp = PASSED / fingerprint(unit, settings)
    if stamp.exists():
        return True
    command = [TIDY, f"--load={plugin}", "-p", str(BUILD), "--quiet", *CLANG_FLAGS, unit["file"]]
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
    units = [unit for unit in units if Path(unit["file"]).suffix in (".c", ".cpp")]
    version = subprocess.run([TIDY, "--version"], capture_output=True, check=True).stdout.splitlines()[0]
    settings = version + (ROOT / ".clang-tidy").read_bytes()
    PASSED.mkdir(parents=True, exist_ok=True)
    plugin = build_plugin(settings)
    with ThreadPoolExecutor(int(os.environ.get("JOBS", os.cpu_count() or 1))) as pool:
        results = list(pool.map(lambda unit: passes(unit, settings, plugin), units))
    print(f"clang-tidy: {results.count(True)} of {len(results)} files are clean")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
