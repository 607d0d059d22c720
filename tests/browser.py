"""Headless Chromium, driven through its DevTools pipe."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

FLAGS = (
    "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run --disable-sync "
    "--disable-background-networking --disable-component-update"
)


class Page:
    def __init__(self, process):
        self.process, self.events, self.calls, self.session = process, [], 0, {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in "Page", "Network", "Runtime", "Log":
            self.call(f"{domain}.enable")

    def _receive(self):
        data = bytearray()
        while (byte := self.process.stdout.read(1)) != b"\0":
            assert byte, "Chromium has exited"
            data += byte
        self.events.append(json.loads(data))
        return self.events[-1]

    def call(self, method, **params):
        self.calls += 1
        message = {"id": self.calls, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()
        while (reply := self._receive()).get("id") != self.calls:
            pass
        return reply["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self._receive()

    def evaluate(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def requests(self):
        urls = {event["request"]["url"] for event in self.seen("Network.requestWillBeSent")}
        return {url for url in urls if not url.startswith("data:")}

    def faults(self):
        """Errors of its script, and requests that were blocked."""
        return self.seen("Log.entryAdded") + self.seen("Runtime.exceptionThrown")

    def show(self, width, theme):
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **screen)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": theme}])

    def scrolls_sideways(self):
        return self.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")

    def brightness(self):
        """Of the background, from 0 to 255."""
        return int(self.evaluate("getComputedStyle(document.body).backgroundColor.match(/[0-9]+/)[0]"))


@contextmanager
def chromium(program, profile):
    flags = [*FLAGS.split(), f"--user-data-dir={profile}", "--host-resolver-rules=MAP * ~NOTFOUND"]
    if os.geteuid() == 0:
        flags.append("--no-sandbox")  # it refuses to start as root otherwise
    # Chromium reads commands from descriptor 3 and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >&2', "sh", program, *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Page(process)
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with chromium(program, tmp_path_factory.mktemp("profile")) as page:
        yield page
