import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from places import DIST, PROJECT, released, run, sysroot

import check_portable  # isort: skip

QEMU = ("qemu-aarch64", "-L", sysroot("aarch64"))
OLD_LOADER = (sysroot("x86_64") / "lib64/ld-2.28.so", "--library-path", sysroot("x86_64") / "lib64")
DIAGNOSE = ("diagnose", "exposed-copy.pt.trace.json.gz", "--reference", "healthy.pt.trace.json.gz")
EXAMPLES = {DIAGNOSE: 1, ("plan", "serve", "serve.toml"): 0, ("plan", "train", "train.toml"): 0}


def answers(program, examples):
    return [json.loads(run(*program, *words, "--json", code=code, cwd=examples)) for words, code in EXAMPLES.items()]


class InstalledTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def unpack(self, pattern):
        """The prefix that the one package in dist/ with such a name installs into."""
        [package] = DIST.glob(pattern)
        root = Path(tempfile.mkdtemp(dir=self.folder))
        if package.suffix == ".deb":
            run("dpkg-deb", "--extract", package, root)
        elif package.suffix == ".rpm":
            archive = subprocess.check_output(["rpm2archive", "-"], input=package.read_bytes())
            subprocess.run(["tar", "-xz", "-C", root], input=archive, check=True)
        else:
            run("tar", "-xf", package, "-C", root)
        [prefix] = root.iterdir()
        return prefix

    def assert_works(self, prefix, *emulator):
        for pattern in (
            "man/man1/onpar.1*",
            "bash-completion/completions/onpar",
            "zsh/*/_onpar",
            "fish/vendor_completions.d/onpar.fish",
            "doc/onpar/docs/diagnose.md",
            "onpar/monitoring/rules.yml",
        ):
            self.assertTrue([file for file in prefix.glob(f"share/{pattern}") if file.stat().st_size], pattern)
        found = answers((*emulator, prefix / "bin/onpar"), prefix / "share/onpar/examples")
        self.assertEqual(found[0]["findings"][0]["id"], "step.exposed-transfer")
        self.assertEqual(found, answers([PROJECT / "build/onpar"], PROJECT / "examples"))

    def test_every_package_holds_the_checked_file_and_gives_the_answers_of_the_tested_build(self):
        for arch, debian_arch, emulator in (("x86_64", "amd64", ()), ("aarch64", "arm64", QEMU)):
            for pattern in (f"*-{arch}.tar.gz", f"*_{debian_arch}.deb", f"*.{arch}.rpm"):
                with self.subTest(pattern):
                    prefix = self.unpack(pattern)
                    self.assertTrue((prefix / "bin/onpar").read_bytes() == released(arch).read_bytes())
                    self.assert_works(prefix, *emulator)
                    licenses = prefix / "share/doc/onpar/third-party"
                    for line in (licenses / "VERSIONS").read_text().splitlines():
                        self.assertGreater((licenses / f"{line.split()[0]}.txt").stat().st_size, 500)
                    self.assertIn("openssl 3.", (licenses / "VERSIONS").read_text())

    def test_pip_puts_the_checked_file_on_the_path_and_it_tunes_a_job(self):
        run(sys.executable, "-m", "venv", self.folder / "venv")
        pip = (self.folder / "venv/bin/pip", "install", "--no-index", "--find-links", DIST, "onpar")
        run(*pip, cwd=self.folder)
        program = self.folder / "venv/bin/onpar"
        self.assertTrue(program.read_bytes() == released("x86_64").read_bytes())
        found = answers([program], self.folder / "venv/share/onpar/examples")
        self.assertEqual(found, answers([PROJECT / "build/onpar"], PROJECT / "examples"))
        python = Path(run(PROJECT / "scripts/pytorch-tools").strip()) / "python"
        run(python, "-B", PROJECT / "tests/pytorch/test_tune.py", cwd=self.folder, env=os.environ | {"ONPAR": program})

        run(*pip, "--platform", "manylinux_2_28_aarch64", "--only-binary", ":all:", "--target", self.folder / "arm")
        self.assertTrue((self.folder / "arm/bin/onpar").read_bytes() == released("aarch64").read_bytes())

    def test_the_packages_ask_for_their_machine_and_glibc_alone(self):
        for arch, debian_arch in (("x86_64", "amd64"), ("aarch64", "arm64")):
            fields = run("dpkg-deb", "--field", *DIST.glob(f"*_{debian_arch}.deb"), "Architecture", "Depends")
            self.assertEqual(fields, f"Architecture: {debian_arch}\nDepends: libc6 (>= 2.28)\n")
            query = ("rpm", "--dbpath", self.folder, "--query", "--package", *DIST.glob(f"*.{arch}.rpm"))
            self.assertEqual(run(*query, "--queryformat", "%{ARCH}"), arch)
            needs = [line for line in run(*query, "--requires").splitlines() if not line.startswith("rpmlib")]
            self.assertEqual(needs, ["glibc >= 2.28"])

    def test_every_file_has_its_checksum(self):
        checked = run("sha256sum", "--check", "SHA256SUMS", cwd=DIST).splitlines()
        self.assertCountEqual(checked, [f"{file.name}: OK" for file in DIST.iterdir() if file.name != "SHA256SUMS"])

    def test_glibc_2_28_runs_it_and_loads_its_libraries(self):
        program = released("x86_64")
        libraries = []
        for offset, elf in check_portable.embedded_libraries(program.read_bytes()):
            libraries.append(self.folder / f"{offset}.so")
            libraries[-1].write_bytes(elf)
        loaded = run(*OLD_LOADER, "--list", program).splitlines()
        self.assertEqual([line for line in loaded if str(sysroot("x86_64")) not in line and "vdso" not in line], [])
        strictly = ("env", "LD_BIND_NOW=1", f"LD_PRELOAD={':'.join(map(str, libraries))}", *OLD_LOADER, program)
        self.assertEqual(answers(strictly, PROJECT / "examples"), answers([program], PROJECT / "examples"))

    def test_what_arm_signs_verifies_on_x86(self):
        arm, key, certificate = (*QEMU, released("aarch64")), self.folder / "key", self.folder / "certificate.json"
        run(*arm, "keygen", "-o", key)
        run(*arm, *DIAGNOSE, "--sign", f"{key}.key", "-o", certificate, code=1, cwd=PROJECT / "examples")
        run(released("x86_64"), "verify", certificate, "--key", f"{key}.pub")

    def test_a_clone_installs_and_is_not_needed_afterwards(self):
        clone, prefix = self.folder / "clone", self.folder / "prefix"
        run("git", "clone", "--quiet", "--depth", "1", PROJECT.as_uri(), clone)
        # The kernels are left out only because no cache holds them. The release has them.
        run("cmake", "--preset", "default", "-DONPAR_TESTS=OFF", "-DONPAR_CUDA=OFF", cwd=clone)
        run("cmake", "--build", "build", "-j", os.cpu_count(), cwd=clone)
        run("cmake", "--install", "build", "--prefix", prefix, cwd=clone)
        run("rm", "-rf", clone)
        self.assert_works(prefix)
