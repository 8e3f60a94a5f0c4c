"""The page at /, in headless Chromium. With SERVING_PICTURE=docs/serving.png, it is saved there."""

import base64
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from serve.servers import HOST, ROOT, Server, wait_for

from oracle.command import TENON


class Browser:
    """Speaks the DevTools protocol through Chromium's descriptors 3 and 4."""

    def __init__(self, folder):
        flags = [
            "--headless",
            "--no-sandbox",
            "--hide-scrollbars",
            "--disable-gpu",
            "--remote-debugging-pipe",
        ]
        flags += [
            "--disable-background-networking",
            "--no-proxy-server",
            f"--user-data-dir={folder}",
        ]
        flags.append(f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {HOST}")
        script = 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
        self.process = subprocess.Popen(
            ["sh", "-c", script, "sh", *flags], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.unread, self.events, self.session = b"", [], {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        size = {"width": 1000, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)

    def call(self, method, **parameters):
        message = {"id": 1, "method": method, "params": parameters, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()
        while True:
            while b"\0" not in self.unread:
                self.unread += (more := self.process.stdout.read1())
                assert more, "Chromium has ended"
            text, self.unread = self.unread.split(b"\0", 1)
            if "id" in (answer := json.loads(text)):
                return answer["result"]
            self.events.append(answer)

    def run(self, script):
        return self.call("Runtime.evaluate", expression=script, returnByValue=True)["result"].get(
            "value"
        )

    def text(self, selector):
        return self.run(f"document.querySelector({selector!r})?.textContent") or ""

    def open(self, server):
        self.call("Page.navigate", url="about:blank")
        self.events.clear()
        self.call("Page.navigate", url=f"http://{HOST}:{server.port}/")
        wait_for(lambda: self.text(".picture svg"))

    def predict(self, body=None):
        if body is not None:
            self.run(f"document.querySelector('textarea').value = {json.dumps(json.dumps(body))}")
        self.run("document.querySelector('.outcome').textContent = ''")
        self.run("document.querySelector('button').click()")
        status = wait_for(lambda: self.text(".outcome")).split()[0]
        return int(status), json.loads(self.text(".response"))

    def events_of(self, method):
        return [event["params"] for event in self.events if event["method"] == method]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    opened = Browser(tmp_path_factory.mktemp("chromium"))
    yield opened
    opened.process.terminate()
    opened.process.communicate()


def test_the_page_shows_a_model_and_tries_it(browser):
    demo = ROOT / "examples/demo"
    with Server([TENON, "serve", demo / "digits.keras"]) as server:
        browser.open(server)
        assert browser.text("h2") == "digits"
        assert browser.text(".versions") == "Version 1 is available"
        assert "float32[?,10]" in browser.text("tbody")
        assert "weights" in browser.text(".picture")
        assert browser.predict()[0] == 200
        status, answer = browser.predict({"instances": np.load(demo / "digit.npy").tolist()})
        assert (status, np.argmax(answer["predictions"])) == (200, 3)
        wait_for(lambda: browser.text(".requests") == "2")

        urls = [event["request"]["url"] for event in browser.events_of("Network.requestWillBeSent")]
        assert urls and all(
            url.startswith((f"http://{HOST}:{server.port}/", "data:")) for url in urls
        )
        assert (
            browser.events_of("Runtime.exceptionThrown")
            == browser.events_of("Log.entryAdded")
            == []
        )
        if path := os.environ.get("SERVING_PICTURE"):
            Path(path).write_bytes(base64.b64decode(browser.call("Page.captureScreenshot")["data"]))
        browser.call("Page.navigate", url="about:blank")


def test_names_and_messages_stay_text_and_new_versions_appear(browser, model, base):
    markup = "<img src=x onerror=alert(1)>/</h2>"
    with Server(model_base_path=base, model_name=markup) as server:
        browser.open(server)
        assert browser.text("h2") == markup
        status, answer = browser.predict({"signature_name": markup, "inputs": 1})
        assert status == 400 and markup in answer["error"]

        (base / "2").symlink_to(model(3))
        (base / "3").mkdir()
        wait_for(lambda: "Version 3 failed" in browser.text(".versions"))
        wait_for(lambda: browser.text(".version") == "2")
        browser.run("s = document.querySelector('.signature'); s.value = 'pair'; s.onchange()")
        wait_for(lambda: "pair" in browser.run("document.querySelector('textarea').value"))
        assert browser.predict() == (200, {"outputs": {"difference": [[0]], "sum": [[0]]}})
        assert browser.run("document.images.length") == 0
        browser.call("Page.navigate", url="about:blank")
