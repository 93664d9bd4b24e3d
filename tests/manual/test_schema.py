import json

from jsonschema import Draft202012Validator, ValidationError
from pages import ROOT, FolderCase

SCHEMA = json.loads((ROOT / "docs/result.schema.json").read_text())
TRACES = "examples/exposed-copy.pt.trace.json.gz --reference examples/healthy.pt.trace.json.gz"
FROZEN = ROOT / "tests/frozen/1"
FAKES = ROOT / "tests/fuzz/seeds/report_page"
CALLS = [
    f"onpar diagnose {TRACES} --json",
    f"onpar diagnose {FROZEN}/steps.csv --json",
    f"onpar diagnose {FROZEN}/recording --json",
    "onpar diagnose examples/all_reduce.log --json",
    "onpar audit --json",
    f"onpar audit {FROZEN}/snapshot.json.gz --json",
    "onpar bench host.faults gpu.launch --json",
    "onpar tune job --only-knobs --knob A=1,2 --budget 5s --json -- true",
    "onpar prove histogram --json",
    "cat examples/pack/result.json",
    "onpar verify examples/pack --key examples/pack.pub --json",
    *(f"onpar plan {kind} examples/{kind}.toml --json" for kind in ("serve", "train", "burst", "cost")),
    f"onpar diff {FROZEN}/result.json {FROZEN}/certificate.json --json",
    f"onpar verify {FROZEN}/certificate.json --key {FROZEN}/signer.pub --json",
    f"cat {FROZEN}/result.json",
    f"cat {FAKES}/bench.json",
]


class Schema(FolderCase):
    def setUp(self):
        Draft202012Validator.check_schema(SCHEMA)
        self.validate = Draft202012Validator(SCHEMA).validate
        self.new_folder()

    def test_each_command_gives_a_valid_result(self):
        for call in CALLS:
            with self.subTest(call):
                self.validate(json.loads(self.shell(call)))

    def test_a_result_with_a_key_missing_or_of_another_type_is_not_valid(self):
        text = (FROZEN / "result.json").read_text()
        for right, wrong in [('"verdict": "', '"verdict": "un'), ('"diagnose": {', '"other": {'), ('"bar"', '"limit"')]:
            with self.subTest(wrong), self.assertRaises(ValidationError):
                self.validate(json.loads(text.replace(right, wrong)))
