import functools
import re
import subprocess

from pages import ONPAR, PAGES, ROOT, FolderCase, blocks, prose

# Keys, certificates and times differ from run to run.
VARYING = re.compile(r"\b[0-9a-f]{64}\b|\b[0-9A-Z]{4}-[0-9A-Z]{4}-[0-9A-Z]{4}\b|\d{4}-\d\d-\d\d(?:T[\d:]+Z)?")
CALL = re.compile(r"(?<![\w/.-])onpar((?: [a-z]+){1,2})([^|;#`\n]*)")


def pattern_of(shown):
    lines = VARYING.sub("*", shown).strip().split("\n")
    return "".join(r"(?:.*\n)*?" if line == "..." else re.escape(line) + r"\n" for line in lines)


@functools.cache
def help_of(*words):
    return subprocess.run([ONPAR, *words, "--help"], capture_output=True, text=True, check=True).stdout


def has_subcommand(words, name):
    listing = re.split(r"(?:[Ss]ubc|C)ommands:", help_of(*words))[1:]
    return any(re.search(rf"^  {name}\s", part.split("\n\n")[0], re.MULTILINE) for part in listing)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


class Pages(FolderCase):
    def test_each_console_example_prints_what_is_shown(self):
        count = 0
        for page in PAGES:
            self.new_folder()
            transcript = "".join(blocks(page, "console"))
            for command, shown in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", transcript, re.MULTILINE):
                count += 1
                with self.subTest(page=page.name, command=command):
                    printed = self.shell(command)
                    if not re.fullmatch(pattern_of(shown), VARYING.sub("*", printed).strip() + "\n"):
                        self.fail(f"it printed:\n{printed}")
        self.assertGreater(count, 10)

    def test_each_call_has_only_flags_that_its_command_has(self):
        count = 0
        for page in PAGES:
            code = [*blocks(page, "sh", "console", ""), *re.findall(r"`(onpar [^`]*)`", prose(page))]
            for words, rest in CALL.findall("\n".join(code).replace("\\\n", " ")):
                command, *second = words.split()
                if not has_subcommand((), command):
                    self.assertNotIn(" --", rest, f"{page.name}: there is no command {command}")
                    continue
                path = [command, *(name for name in second if has_subcommand([command], name))]
                for flag in re.findall(r"(?<=[ \[])--?[a-z][a-z-]*", re.sub(r'"\$\(.*?\)"', "", rest).split(" -- ")[0]):
                    count += 1
                    self.assertRegex(help_of(*path), rf"{flag}[\s,]", f"{page.name}: onpar{words}{rest}")
        self.assertGreater(count, 50)

    def test_each_link_and_path_leads_somewhere(self):
        for page in PAGES:
            for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
                with self.subTest(page=page.name, link=f"{target}#{anchor}"):
                    linked = page.parent / target if target else page
                    self.assertTrue(linked.exists())
                    self.assertTrue(not anchor or anchor in anchors_of(linked))
            for path in re.findall(
                r"`((?:src|tests|docs|scripts|benchmarks|examples|packaging)/[\w./-]+)", prose(page)
            ):
                is_made_up = re.search("NAME|FOLDER|fatbin", path)
                self.assertTrue(is_made_up or (ROOT / path).exists(), f"{page.name}: {path}")
