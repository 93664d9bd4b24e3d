import ssl
import subprocess
import tempfile
import unittest

from calls import call, result, small_server


class TlsTest(unittest.TestCase):
    def serve_as(self, name):
        """A port whose certificate has that name, and the certificate's file."""
        folder = self.enterContext(tempfile.TemporaryDirectory())
        certificate, key = f"{folder}/certificate", f"{folder}/key"
        command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test", "-days", "1"]
        command += ["-addext", f"subjectAltName={name}", "-out", certificate, "-keyout", key]
        subprocess.run(command, check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        return self.enterContext(small_server(context)), certificate

    def test_a_trusted_certificate_serves_its_own_name_alone(self):
        for name, right, wrong in (
            ("DNS:localhost", "localhost", "127.0.0.1"),
            ("IP:127.0.0.1", "127.0.0.1", "localhost"),
        ):
            port, certificate = self.serve_as(name)
            figures = result(f"https://{right}:{port}", "--ca-file", certificate, "--requests", 12, "--concurrency", 3)
            self.assertEqual(figures["load"]["output_tokens"], 36)
            refused = call(f"https://{wrong}:{port}", "--ca-file", certificate)
            self.assertEqual(refused.returncode, 2)
            self.assertIn("mismatch", refused.stderr)

    def test_an_unknown_issuer_is_refused(self):
        port, _ = self.serve_as("IP:127.0.0.1")
        refused = call(f"https://127.0.0.1:{port}")
        self.assertEqual(refused.returncode, 2)
        self.assertRegex(refused.stderr, "self-signed certificate.*--ca-file")

    def test_the_wrong_scheme_is_refused(self):
        port, _ = self.serve_as("IP:127.0.0.1")
        self.assertEqual(call(f"http://127.0.0.1:{port}", "--requests", 50).returncode, 2)
        plain = self.enterContext(small_server())
        self.assertEqual(call(f"https://127.0.0.1:{plain}", "--stall", "1s").returncode, 2)
