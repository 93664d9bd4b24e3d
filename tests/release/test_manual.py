import os
import re
import tempfile
import unittest
from pathlib import Path

from places import released, run

MANUAL = released("x86_64").parent / "manual"

BASH = """source "$1"; read -ra COMP_WORDS <<<"$2"; [[ $2 != *' ' ]] || COMP_WORDS+=('')
COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _onpar; printf '%s\\n' "${COMPREPLY[@]}" """

# zsh completes only in its line editor, so this types into one and has compadd say what it was offered.
ZSH = r"""zmodload zsh/zpty; zpty editor zsh -f -i
zpty -w editor "fpath=(${(q)1} \$fpath); autoload compinit; compinit -u -D; bindkey '^I' complete-word"
zpty -w editor 'compadd() { [[ -n ${(M)@[1,(i)(-|--)]:#-[OAD]} ]] && { builtin compadd "$@"; return }
  local -a found; builtin compadd -O found "$@"; print -rl -- "" "offer="$^found; builtin compadd "$@" }
  finish() { print -l "" FINI""SHED }; comppostfuncs=(finish); print REA""DY'
zpty -r editor seen '*READY*'
zpty -wn editor "$2"$'\t'
zpty -r editor seen '*FINISHED*'
print -r -- $seen"""


def offers(shell, line):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "trace.json").touch()
        options = {"cwd": folder, "timeout": 120, "env": os.environ | {"TERM": "vt100"}}
        if shell == "bash":
            return set(run("bash", "-c", BASH, "-", MANUAL / "onpar", line, **options).split())
        if shell == "zsh":
            return set(re.findall(r"^offer=(\S+)", run("zsh", "-fc", ZSH, "-", MANUAL, line, **options), re.MULTILINE))
        script = "source $argv[1]; complete --do-complete $argv[2]"
        listed = run("fish", "--no-config", "-c", script, MANUAL / "onpar.fish", line, **options)
        return {offer.split("\t")[0] for offer in listed.splitlines()}


class ManualTest(unittest.TestCase):
    def test_each_shell_completes_commands_and_their_own_flags(self):
        for shell in ("bash", "zsh", "fish"):
            for line, wanted, unwanted in (
                ("onpar ", {"diagnose", "tune"}, {"job", "bench-worker", "trace.json"}),
                ("onpar --v", {"--version"}, set()),
                ("onpar tune ", {"job", "nccl"}, {"diagnose"}),
                ("onpar tune memory --", {"--export", "--help"}, {"--reference"}),
                ("onpar diagnose slow.json --json --ref", {"--reference"}, set()),
                ("onpar audit --all --", {"--fix-script"}, {"--export"}),
                ("onpar record -o out -- train --", set(), {"--timeline"}),
            ):
                with self.subTest(shell=shell, line=line):
                    offered = offers(shell, line)
                    self.assertLessEqual(wanted, offered)
                    self.assertFalse(unwanted & offered)

    def test_values_complete_as_files(self):
        for line in ("onpar diagnose tr", "onpar diagnose slow.json --reference tr"):
            self.assertEqual(offers("bash", line), set())  # Which leaves them to readline.
            self.assertIn("trace.json", offers("zsh", line))
            self.assertIn("trace.json", offers("fish", line))

    def test_the_man_page_is_sound(self):
        complaints = run("sh", "-c", 'mandoc -T lint -W warning "$0" || true', MANUAL / "onpar.1").splitlines()
        # It has no date, so that it is the same whenever it is built.
        self.assertEqual([line for line in complaints if "missing date" not in line], [])
        page = re.sub(".\b", "", run("mandoc", "-T", "ascii", MANUAL / "onpar.1"))
        self.assertIn("onpar diagnose slow.json.gz --reference good.json.gz", page)
        self.assertIn("onpar tune memory", page)
