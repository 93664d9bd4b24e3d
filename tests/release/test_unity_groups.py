import unittest

import places  # noqa: F401
from unity_groups import deal


def source(private="", public=""):
    return f"namespace onpar {{\nnamespace {{\n{private}\n}}  // namespace\n{public}\n}}  // namespace onpar\n"


class UnityGroupsTest(unittest.TestCase):
    def test_strangers_share_a_group(self):
        first = source("constexpr int most = 3;")
        second = source("int other() { return row.most; }  // most(", 'auto text = "most(";')
        self.assertEqual(deal([first, second], {"most"}, set()), [0, 0])

    def test_the_same_private_name_parts_them(self):
        for private in ("struct Row {};", "using Row = int;", "constexpr int most = 3;", "const Json& find(int);"):
            self.assertEqual(deal([source(private), source(private), source()], set(), set()), [0, 1, 0])

    def test_a_private_name_cannot_capture_a_use_of_another(self):
        self.assertEqual(
            deal([source("int read(int);"), source("int one() { return read(0, 0, 0); }")], set(), set()), [0, 1]
        )
        self.assertEqual(deal([source("int mib = 1;"), source("int limit = 2 * mib;")], {"mib"}, set()), [0, 1])

    def test_a_private_name_never_meets_a_header_that_has_it_too(self):
        self.assertEqual(deal([source(), source("struct Table {};"), source()], {"Table"}, {"Table"}), [0, 1, 0])

    def test_macros_and_directives_are_kept_apart(self):
        for reaching in ("#define X 1", "using namespace std;", "enum { first };"):
            self.assertEqual(deal([source(), source(reaching), source()], set(), set()), [0, 1, 0])
