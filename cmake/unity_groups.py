"""Deals the sources of a folder into groups that can be compiled as one, so that each header is parsed once a group.

usage: unity_groups.py FOLDER SOURCE...   Prints a CMake list with the number of each source's group.

A name that is private to one source stays visible to the sources after it, where it could clash with another or,
worse, silently take the place of one. So a source never follows one that declares a name which it looks up.
clang-format starts every declaration at namespace scope in the first column, which is how they are found.
"""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

MOST_SOURCES = 16
NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])\'', re.DOTALL)
UNQUALIFIED = r"(?<![\w.])(?<!->)(?<!::)"
TYPE = re.compile(r"^(?:struct|class|union|enum class|using|concept|namespace(?= \w+ =)) (?:\w+::)*(\w+)", re.MULTILINE)
FUNCTION_OR_VALUE = re.compile(
    r"^(?!namespace|template|struct|class|enum|using)[\w\[].*?\s[*&]*(\w+)(?:\(| =|\{|;|\[)", re.MULTILINE
)
PRIVATE = re.compile(
    r"^namespace \{$.*?^\}  // namespace$|^(?:static |constexpr |using |struct |const [^(\n]*[={])[^\n]*",
    re.MULTILINE | re.DOTALL,
)
# These reach later sources under names that are not written here.
UNBOUNDED = re.compile(r"^(?:#\s*(?:define|undef|pragma)|using (?:namespace|enum)|enum (?!class))", re.MULTILINE)


def declared(text: str) -> set[str]:
    code = NOT_CODE.sub("", text)
    return {*TYPE.findall(code), *FUNCTION_OR_VALUE.findall(code)}


@dataclass
class Group:
    names: set[str] = field(default_factory=set)
    room: int = MOST_SOURCES


def deal(sources: list[str], shared_names: set[str], folder_names: set[str]) -> list[int]:
    """The names are those that any header declares, and those that the folder's own headers do."""
    groups: list[Group] = []
    numbers = []
    for text in sources:
        code = NOT_CODE.sub("", text)
        own = declared(text)
        mentioned = set(re.findall(UNQUALIFIED + r"\w+", code))
        called = set(re.findall(UNQUALIFIED + r"(\w+)\(", code))  # These include the C library's functions.
        looked_up = own | called | (mentioned & shared_names)
        private = declared("\n".join(PRIVATE.findall(text)))
        alone = bool(UNBOUNDED.search(code) or private & folder_names)
        fitting = (n for n, group in enumerate(groups) if group.room and not alone and not group.names & looked_up)
        number = next(fitting, len(groups))
        if number == len(groups):
            groups.append(Group(room=1 if alone else MOST_SOURCES))
        groups[number].names |= private
        groups[number].room -= 1
        numbers.append(number)
    return numbers


def declared_under(folder: Path) -> set[str]:
    return {name for header in folder.rglob("*.h") for name in declared(header.read_text())}


def main() -> None:
    folder, *sources = map(Path, sys.argv[1:])
    numbers = deal([source.read_text() for source in sources], declared_under(folder.parent), declared_under(folder))
    print(*numbers, sep=";", end="")


if __name__ == "__main__":
    main()
