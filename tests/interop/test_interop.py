"""Other tools accept what onpar makes, and onpar accepts what they make."""

import base64
import contextlib
import json
import os
import shutil
import subprocess
import tempfile
import unittest
from html.parser import HTMLParser
from pathlib import Path

import cmarkgfm
from cryptography.hazmat.primitives.serialization import load_pem_private_key, load_pem_public_key
from securesystemslib.dsse import Envelope
from securesystemslib.signer import CryptoSigner, SSlibKey

ROOT = Path(__file__).resolve().parents[2]


def run(line, **variables):
    words = [str(ROOT / "build/onpar") if word == "onpar" else word for word in line.split()]
    return subprocess.run(words, capture_output=True, text=True, timeout=60, check=False, env=os.environ | variables)


class Interop(unittest.TestCase):
    def setUp(self):
        self.enterContext(contextlib.chdir(self.enterContext(tempfile.TemporaryDirectory())))
        for name in ("result.json", "steps.csv"):
            shutil.copy(ROOT / "tests/frozen/1" / name, name)
        self.ok("onpar keygen -o ours")
        self.ok("onpar sign result.json --key ours.key -o cert.json")
        self.envelope = json.loads(Path("cert.json").read_text())
        self.payload = base64.b64decode(self.envelope["payload"])

    def ok(self, line, **variables):
        done = run(line, **variables)
        self.assertEqual(done.returncode, 0, f"{line}: {done.stdout}{done.stderr}")
        return done.stdout

    def test_openssl_verifies_ours(self):
        kind = self.envelope["payloadType"].encode()
        Path("sig").write_bytes(base64.b64decode(self.envelope["signatures"][0]["sig"]))
        for body, code in ((self.payload, 0), (self.payload.replace(b"fail", b"pass"), 1)):
            Path("pae").write_bytes(b"DSSEv1 %d %s %d %s" % (len(kind), kind, len(body), body))
            done = run("openssl pkeyutl -verify -pubin -inkey ours.pub -rawin -in pae -sigfile sig")
            self.assertEqual(done.returncode, code)

    def test_cosign_verifies_ours_and_its_evidence(self):
        # Without --insecure-ignore-tlog, cosign would ask Sigstore's servers.
        cosign = "cosign verify-blob-attestation --insecure-ignore-tlog --key ours.pub --type urn:onpar:certificate:1"
        self.ok(f"{cosign} --signature cert.json result.json")
        self.ok(f"{cosign} --signature cert.json steps.csv")
        self.assertNotEqual(run(f"{cosign} --signature cert.json ours.pub").returncode, 0)

        run("onpar diagnose steps.csv --sign ours.key -o direct.json")
        self.ok("onpar verify direct.json --key ours.pub --extract extracted.json")
        self.ok(f"{cosign} --signature direct.json extracted.json")

    def test_securesystemslib_verifies_ours(self):
        key = SSlibKey.from_crypto(load_pem_public_key(Path("ours.pub").read_bytes()))
        self.assertIn(key.keyid, Envelope.from_dict(self.envelope).verify([key], 1))

    def test_we_verify_what_securesystemslib_signed_with_a_key_from_openssl(self):
        self.ok("openssl genpkey -algorithm ed25519 -out theirs.key")
        self.ok("openssl pkey -in theirs.key -pubout -out theirs.pub")
        envelope = Envelope(self.payload, self.envelope["payloadType"], {})
        envelope.sign(CryptoSigner(load_pem_private_key(Path("theirs.key").read_bytes(), None)))
        Path("theirs.json").write_text(json.dumps(envelope.to_dict()))
        self.assertIn("90.8% of the reference", self.ok("onpar verify theirs.json --key theirs.pub"))
        self.assertEqual(run("onpar verify theirs.json --key ours.pub").returncode, 1)

    def test_keys_from_openssl_in_every_form(self):
        self.ok("openssl genpkey -algorithm ed25519 -out k.pem")
        self.ok("openssl pkey -in k.pem -outform DER -out k.der")
        self.ok("openssl pkey -in k.pem -aes256 -passout pass:words -out locked.pem")
        self.ok("openssl pkey -in k.pem -pubout -outform DER -out pub.der")
        self.assertIn("is not set", run("onpar sign result.json --key locked.pem -o c.json").stderr)
        for key in ("k.pem", "k.der", "locked.pem"):
            self.ok(f"onpar sign result.json --key {key} -o c.json", ONPAR_KEY_PASSPHRASE="words")
            self.ok("onpar verify c.json --key pub.der")

    def test_other_algorithms_are_refused_by_name(self):
        for algorithm in ("RSA", "ED448", "EC -pkeyopt ec_paramgen_curve:P-256"):
            self.ok(f"openssl genpkey -algorithm {algorithm} -out other.key")
            self.ok("openssl pkey -in other.key -pubout -out other.pub")
            for line in ("sign result.json --key other.key -o c.json", "verify cert.json --key other.pub"):
                done = run(f"onpar {line}")
                self.assertEqual(done.returncode, 2)
                self.assertIn(f"its algorithm is {algorithm.split()[0]}", done.stderr)

    def test_githubs_parser_shows_text_as_text(self):
        text = (
            r"<img src=x> [a](http://a.example) ![b](c) **d** _e_ `f` ~~g~~ a|b \* &amp; www.a.example x@a.example "
            r"http://a.example/`<b>|\ $x$ #"
        )
        result = json.loads(Path("result.json").read_text())
        result["findings"] = [{"status": "fail", "summary": text, "fix": text}]
        result["diagnose"]["run"]["step"] = {"rate": 1, "rate_unit": text}
        Path("odd.json").write_text(json.dumps(result | {"summary": text, "environment": {"chip": text}}))
        tags, shown, parser = set(), [], HTMLParser()
        parser.handle_starttag = lambda tag, _: tags.add(tag)
        parser.handle_data = shown.append
        parser.feed(cmarkgfm.github_flavored_markdown_to_html(self.ok("onpar report odd.json --format markdown")))
        self.assertEqual("".join(shown).count(text), 5)
        self.assertEqual(tags & {"a", "b", "del", "em", "img", "pre"}, set())
