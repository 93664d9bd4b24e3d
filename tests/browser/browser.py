"""A test case with a scratch folder and Chromium, in which no name resolves."""

import contextlib
import json
import subprocess
import tempfile
import unittest
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

ROOT = Path(__file__).resolve().parents[2]
MARKUP = "\"'></title></script><img src=x onerror=alert(1)>"
FLAGS = [
    "--headless=new",
    "--no-sandbox",  # Chromium starts no other way as root, which CI is.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--hide-scrollbars",
]


def onpar(*words, codes=(0, 1, 3)):
    done = subprocess.run([ROOT / "build/onpar", *words], capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode in codes, f"onpar {words} gave {done.returncode}: {done.stderr}"
    return done


class BrowserCase(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.enterClassContext(contextlib.chdir(cls.enterClassContext(tempfile.TemporaryDirectory())))
        options = webdriver.ChromeOptions()
        for flag in FLAGS:
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        cls.browser = cls.enterClassContext(webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options))

    def open(self, page, width=1200, scheme="light", scripts=True):
        send = self.browser.execute_cdp_cmd
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        send("Emulation.setDeviceMetricsOverride", screen)
        send("Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": scheme}]})
        send("Emulation.setScriptExecutionDisabled", {"value": not scripts})
        self.browser.get("about:blank")
        self.browser.get_log("performance")
        self.browser.get(Path(page).resolve().as_uri())

    def assert_quiet(self):
        """Nothing in the console, and no request but for the page itself."""
        self.assertEqual(self.browser.get_log("browser"), [])
        events = [json.loads(entry["message"])["message"] for entry in self.browser.get_log("performance")]
        requests = [
            each["params"]["request"]["url"] for each in events if each["method"] == "Network.requestWillBeSent"
        ]
        self.assertEqual(requests, [self.browser.current_url.split("#")[0]])

    def one(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def all(self, selector):
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def evaluate(self, expression):
        return self.browser.execute_script(f"return {expression}")

    def shows(self, selector):
        return self.browser.execute_script("return arguments[0].checkVisibility()", self.one(selector))
