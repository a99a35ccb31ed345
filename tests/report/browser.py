"""Chromium with no network, driven over its debugging pipe."""

import base64
import json
import os
import shutil
import subprocess

import pytest

FLAGS = (
    "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--hide-scrollbars",
    "--remote-debugging-pipe", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND",
)  # fmt: skip


class Browser:
    def __init__(self, profile, width=1180):
        if not (shutil.which("chromium") or os.environ.get("CI")):
            pytest.skip("needs Debian's chromium")
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 <&- >&2', "sh", "chromium", *FLAGS]
        self._process = subprocess.Popen(
            [*command, f"--user-data-dir={profile}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self._pending, self._session, self.events, self._width = b"", {}, [], width
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network"):
            self.call(f"{domain}.enable")
        screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **screen)
        # The page must be safe by its escaping alone.
        self.call("Page.setBypassCSP", enabled=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.communicate()

    def open(self, file):
        self.events.clear()
        self.call("Page.navigate", url=file.as_uri())
        while not any(event["method"] == "Page.loadEventFired" for event in self.events):
            self.events.append(self._receive())

    def fetched(self):
        """All that the page asked for, but for the data inside it."""
        asked = [e["params"] for e in self.events if e["method"] == "Network.requestWillBeSent"]
        return [url for each in asked if not (url := each["request"]["url"]).startswith("data:")]

    def value(self, expression):
        result = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def screenshot(self, file, top=0, height=None):
        height = height or self.value("document.documentElement.scrollHeight") - top
        clip = {"x": 0, "y": top, "width": self._width, "height": height, "scale": 1}
        shot = self.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        file.write_bytes(base64.b64decode(shot["data"]))

    def call(self, method, **params):
        message = {"id": 1, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while "id" not in (answer := self._receive()):
            self.events.append(answer)
        assert "result" in answer, answer
        return answer["result"]

    def _receive(self):
        while b"\0" not in self._pending:
            more = self._process.stdout.read1()
            assert more, "Chromium has ended"
            self._pending += more
        message, _, self._pending = self._pending.partition(b"\0")
        return json.loads(message)
