"""Fails unless each file, and each library embedded in it, loads on any Linux with glibc 2.28 and nothing else.

usage: check_portable.py FILE...
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

NEWEST_GLIBC = (2, 28)
LOADERS = {"/lib64/ld-linux-x86-64.so.2", "/lib/ld-linux-aarch64.so.1"}
PARTS_OF_GLIBC = {"libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0", "librt.so.1", "libutil.so.1"}
PARTS_OF_GLIBC |= {Path(loader).name for loader in LOADERS}
GRACE_PAGE_BYTES = 64 * 1024

# The header of a 64-bit shared object for x86-64 or aarch64. GPU code is ELF too, for another machine.
SHARED_OBJECT = re.compile(rb"\x7fELF\x02\x01\x01.{9}\x03\x00[\x3e\xb7]\x00\x01\x00\x00\x00", re.DOTALL)


def embedded_libraries(program: bytes) -> Iterator[tuple[int, bytes]]:
    """Each one's offset, and the bytes from there on: a reader of ELF ignores what follows the file."""
    for header in SHARED_OBJECT.finditer(program, 1):
        yield header.start(), program[header.start() :]


def is_old_enough(version: str) -> bool:
    numbers = re.fullmatch(r"GLIBC_([\d.]+)", version)
    return numbers is not None and tuple(map(int, numbers[1].split("."))) <= NEWEST_GLIBC


def faults_of(elf: bytes) -> Iterator[str]:
    with tempfile.NamedTemporaryFile() as file:
        file.write(elf)
        file.flush()
        command = ["readelf", "--wide", "--headers", "--dynamic", "--dyn-syms", "--version-info", file.name]
        read = subprocess.run(["env", "LC_ALL=C", *command], capture_output=True, text=True, check=False)
    text = read.stdout
    libraries = re.findall(r"\(NEEDED\).*\[(.*)\]", text)
    if read.returncode != 0 or not libraries:
        yield "is not a dynamically linked ELF file"
        return
    yield from (f"needs {library}" for library in libraries if library not in PARTS_OF_GLIBC)
    yield from (f"has the {tag} {path}" for tag, path in re.findall(r"\((RPATH|RUNPATH)\).*\[(.*)\]", text))
    yield from (f"needs the loader {path}" for path in re.findall(r"interpreter: (.*)\]", text) if path not in LOADERS)
    for version in sorted(set(re.findall(r"Name: (\S+) +Flags: .* Version:", text))):
        if not is_old_enough(version):
            symbols = re.findall(rf"(\w+)@{re.escape(version)}\s", text)
            yield f"needs {version}" + (f" for {', '.join(symbols)}" if symbols else "")
    # A library may be linked with names left open, and a name that the linker's glibc lacked then has no version.
    yield from (f"needs {name}, from no library" for name in re.findall(r"GLOBAL +\w+ +UND (\w+)$", text, re.MULTILINE))
    if re.search(r"\] \.(symtab|debug_\w+) ", text):
        yield "is not stripped"
    alignments = [int(alignment, 16) for alignment in re.findall(r"^ +LOAD .* (0x\w+)$", text, re.MULTILINE)]
    if re.search(r"Machine: +AArch64", text) and min(alignments) < GRACE_PAGE_BYTES:
        yield "is not aligned for pages of 64 KiB"


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    failed = False
    for path in sys.argv[1:]:
        program = Path(path).read_bytes()
        parts = {path: program} | {f"{path}: its library at {at:#x}": elf for at, elf in embedded_libraries(program)}
        for name, elf in parts.items():
            faults = list(faults_of(elf))
            failed |= bool(faults)
            for fault in faults or ["needs only glibc {}.{}".format(*NEWEST_GLIBC)]:
                print(name, fault, file=sys.stderr if faults else sys.stdout)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
