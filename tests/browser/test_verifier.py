"""The verifying page and `onpar verify` give one answer, and the right one, on every test file."""

import base64
import gzip
import json
import subprocess
from pathlib import Path

from browser import MARKUP, ROOT, BrowserCase, onpar
from selenium.webdriver.support.wait import WebDriverWait

FROZEN = ROOT / "tests/frozen/1"
GROUP_ORDER = 2**252 + 27742317777372353535851937790883648493
SMALL_RESULT = {"schema": "onpar.result/1", "command": "audit", "verdict": "fail", "summary": "???>>>" + MARKUP}

STANDINGS_OF = """
const [certificates, key, done] = arguments;
const file = (text) => new File([Uint8Array.from(atob(text), (byte) => byte.charCodeAt(0))], "file");
Promise.all(certificates.map(async (each) => (await verifyCertificate(file(each), [file(key)])).standing)).then(done);
"""


def b64(data):
    return base64.b64encode(data).decode()


def pem(point):
    der = bytes.fromhex("302a300506032b6570032100" + point)
    return f"-----BEGIN PUBLIC KEY-----\n{b64(der)}\n-----END PUBLIC KEY-----\n".encode()


class Verifier(BrowserCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        Path("result.json").write_text(json.dumps(SMALL_RESULT))
        for name in ("ours", "theirs"):
            onpar("keygen", "-o", name)
        onpar("sign", "result.json", "--key", "ours.key", "-o", "cert.json")
        onpar("sign", "cert.json", "--key", "theirs.key", "-o", "both.json")
        onpar("verify", "--page", "-o", "verify.html")
        cls.text, cls.key = Path("cert.json").read_text(), Path("ours.pub").read_bytes()
        cls.envelope = json.loads(cls.text)
        cls.payload = base64.b64decode(cls.envelope["payload"])
        cls.signature = cls.envelope["signatures"][0]

    def setUp(self):
        self.open("verify.html")

    def in_the_page(self, certificates, key):
        return self.browser.execute_async_script(STANDINGS_OF, [b64(each) for each in certificates], b64(key))

    def by_the_program(self, certificate, key):
        Path("case.json").write_bytes(certificate)
        Path("case.pub").write_bytes(key)
        done = onpar("verify", "case.json", "--key", "case.pub", "--json", codes=[0, 1, 2])
        return "refused" if done.returncode == 2 else json.loads(done.stdout)["verify"]["standing"]

    def expect(self, standing, cases, key=None):
        for name, case in cases.items():
            with self.subTest(name):
                certificate, given = case.encode() if isinstance(case, str) else case, key or self.key
                answers = [self.by_the_program(certificate, given), *self.in_the_page([certificate], given)]
                self.assertEqual(answers, [standing, standing])

    def with_field(self, field):
        return "{" + field + "," + self.text[1:]

    def with_signatures(self, *signatures):
        return json.dumps(self.envelope | {"signatures": signatures})

    def signed(self, old, new, kind=b"application/vnd.in-toto+json"):
        """Edited first, and then signed by the trusted key."""
        self.assertIn(old, self.payload)
        body = self.payload.replace(old, new, 1)
        Path("pae").write_bytes(b"DSSEv1 %d %s %d %s" % (len(kind), kind, len(body), body))
        sig = subprocess.check_output(["openssl", "pkeyutl", "-sign", "-inkey", "ours.key", "-rawin", "-in", "pae"])
        signatures = [self.signature | {"sig": b64(sig)}]
        return json.dumps({"payload": b64(body), "payloadType": kind.decode(), "signatures": signatures})

    def test_what_is_tolerated(self):
        url_safe = base64.urlsafe_b64encode(self.payload).decode()
        cases = {
            "as saved": self.text,
            "white space": self.text.replace("\n", "\r\n\t"),
            "unknown fields": self.with_field(r'"__proto__": {"a\"": [1e3, "\\"]}, "n": 99999999999999999999'),
            "URL-safe": self.text.replace(self.envelope["payload"], url_safe),
            "a second signer": Path("both.json").read_text(),
            "another's signature with no keyid": self.with_signatures({"sig": "AAAA"}, self.signature),
            "UTF-8 with a mark": self.text.encode("utf-8-sig"),
            "UTF-16": self.text.encode("utf-16"),
            "gzipped": gzip.compress(self.text.encode()),
            "2^53": self.signed(b'"verdict"', b'"n":9007199254740992,"verdict"'),
        }
        self.expect("verified", cases)

    def test_what_is_an_edit(self):
        sig, forged = self.signature["sig"], b64(self.payload.replace(b'"fail"', b'"pass"'))
        raw = base64.b64decode(sig)
        past_order = raw[:32] + (int.from_bytes(raw[32:], "little") + GROUP_ORDER).to_bytes(32, "little")
        cases = {
            "verdict": self.text.replace(self.envelope["payload"], forged),
            "payload type": self.text.replace("in-toto", "in-tota"),
            "second payload": self.with_field(f'"payload": "{forged}"'),
            "second payload, capitalised": self.with_field(f'"Payload": "{forged}"'),
            "second payload, escaped": self.with_field(f'"pay\\u006coad": "{forged}"'),
            "long s": self.with_field('"\u017fignatures": []'),
            "escaped value": self.text.replace("application/", "application\\/"),
            "escaped name": self.text.replace('"signatures"', '"\\u0073ignatures"'),
            "mixed alphabets": self.text.replace(b64(self.payload), b64(self.payload).replace("+", "-")),
            "no padding": self.text.replace(sig, sig.rstrip("=")),
            "spare bits": self.text.replace(sig, sig[:-3] + chr(ord(sig[-3]) + 1) + "=="),
            "line break": self.text.replace(sig, sig[:40] + "\\n" + sig[40:]),
            "S past the order": self.text.replace(sig, b64(past_order)),
            "no signature": self.with_signatures(),
            "signature twice": self.with_signatures(self.signature, self.signature),
            "signature that is no object": self.with_signatures(self.signature, 7),
            "no keyid": self.with_signatures({"sig": sig}),
            "other keyid": self.with_signatures(self.signature | {"keyid": self.signature["keyid"].upper()}),
        }
        self.expect("changed", cases)

    def test_what_is_refused(self):
        cases = {
            "empty": "",
            "cut": self.text[:-20],
            "cut gzip": gzip.compress(self.text.encode())[:-4],
            "trailing text": self.text + "{}",
            "trailing NUL": self.text + "\0",
            "two marks": "\ufeff\ufeff" + self.text,
            "not UTF-8": self.with_field('"a": "?"').encode().replace(b'"?"', b'"\xff"'),
            "half a character": self.with_field(r'"a": "\ud800"'),
            "infinite": self.with_field('"a": 1e999'),
            "deep": self.with_field('"a": ' + "[" * 64 + "]" * 64),
            "wide": self.with_field(f'"a": {[0] * 10000}'),
            "many signatures": self.with_signatures(*[self.signature] * 17),
            "a result": json.dumps(SMALL_RESULT),
            "other payload type": self.signed(b"{", b"{", b"text/plain"),
            "newer certificate": self.signed(b"certificate:1", b"certificate:2"),
            "newer result": self.signed(b"result/1", b"result/2"),
            "two verdicts": self.signed(b'"verdict"', b'"Verdict":"pass","verdict"'),
            "no verdict": self.signed(b'"fail"', b'"fine"'),
            "past 2^53": self.signed(b'"verdict"', b'"n":-9007199254740993,"verdict"'),
            "no digest": self.signed(b"sha256", b"md5"),
            "a mark in the statement": self.signed(b"{", "\ufeff{".encode()),
        }
        self.expect("refused", cases)

    def test_keys(self):
        theirs = Path("theirs.pub").read_bytes()
        self.expect("untrusted", {"another's key": self.text}, theirs)
        self.expect("untrusted", {"a key inside": self.with_field(f'"key": {json.dumps(self.key.decode())}')}, theirs)
        self.expect("verified", {"one of two": self.text}, theirs + self.key.replace(b"\n", b"\r\n  "))
        self.expect("refused", {"private": self.text}, Path("ours.key").read_bytes())
        order_eight = "c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac03fa"
        for point in ("01" + "00" * 31, "ee" + "ff" * 31, order_eight, "ab"):
            self.expect("refused", {point: self.text}, pem(point))

    def test_the_page_fails_with_any_byte_flipped(self):
        data = self.text.encode()
        flipped = [data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] for at in range(len(data))]
        self.assertEqual(self.in_the_page([data, *flipped], self.key).count("verified"), 1)

    def answer(self, standing):
        WebDriverWait(self.browser, 20).until(lambda _: self.one("#answer").get_attribute("data-standing") == standing)
        return self.one("#answer").get_attribute("textContent")

    def test_it_shows_what_the_program_shows_and_forgets_it_for_another_file(self):
        self.one("#certificate").send_keys(str(FROZEN / "certificate.json"))
        self.one("#keys").send_keys(str(FROZEN / "signer.pub"))
        shown = self.answer("verified")
        done = onpar("verify", FROZEN / "certificate.json", "--key", FROZEN / "signer.pub", "--json")
        said = json.loads(done.stdout)["verify"]
        for text in (said["id"], said["signed_at"], said["result"]["summary"], said["signers"][0]["keyid"], "0.908"):
            self.assertIn(text, shown)

        self.one("#certificate").send_keys(str(Path("cert.json").resolve()))
        self.assertNotIn(said["result"]["summary"], self.answer("untrusted"))
        self.assert_quiet()

    def test_dropped_files_are_checked_and_unsigned_fields_never_shown(self):
        drop = """
        const [id, text] = arguments, dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([text], id));
        document.getElementById(id).parentElement.dispatchEvent(new DragEvent("drop", { dataTransfer }));
        """
        self.browser.execute_script(drop, "certificate", self.with_field('"comment": "APPROVED"'))
        self.browser.execute_script(drop, "keys", self.key.decode())
        shown = self.answer("verified")
        self.assertIn(MARKUP, shown)
        self.assertNotIn("APPROVED", shown)
        self.assert_quiet()
