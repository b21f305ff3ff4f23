"""Headless Chromium, through its WebDriver on the loopback interface."""

import json
import os
import re
import subprocess
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

from support.tools import require_tool

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


class Browser:
    def __init__(self, port, chromium):
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # Its sandbox refuses root.
        options = {"binary": chromium, "args": _FLAGS + ["--no-sandbox"] * is_root}
        logs = {"browser": "ALL", "performance": "ALL"}
        wanted = {"alwaysMatch": {"goog:chromeOptions": options, "goog:loggingPrefs": logs}}
        self._port, self._path = port, "/session"
        self._path += "/" + self.send("", capabilities=wanted)["sessionId"]

    def send(self, command, method="POST", **body):
        with closing(HTTPConnection("127.0.0.1", self._port, timeout=120)) as connection:
            connection.request(method, self._path + command, json.dumps(body))
            response = connection.getresponse()
            answer = json.load(response)["value"]
        assert response.status == 200, answer
        return answer

    def open(self, path, width=1200, scheme="light"):
        """Gives what the page requested beside itself and its data, and what it complained of."""
        screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self._emulate("setDeviceMetricsOverride", screen)
        media = [{"name": "prefers-color-scheme", "value": scheme}]
        self._emulate("setEmulatedMedia", {"features": media})
        self.send("/url", url="about:blank")
        for kind in "browser", "performance":
            self.send("/se/log", type=kind)
        url = Path(path).absolute().as_uri()
        self.send("/url", url=url)
        events = [
            json.loads(x["message"])["message"] for x in self.send("/se/log", type="performance")
        ]
        requests = [x for x in events if x["method"] == "Network.requestWillBeSent"]
        urls = [x["params"]["request"]["url"] for x in requests]
        urls.remove(url)
        complaints = [x["message"] for x in self.send("/se/log", type="browser")]
        return [x for x in urls if not x.startswith("data:")] + complaints

    def value(self, expression, *arguments):
        return self.send("/execute/sync", script=f"return {expression}", args=arguments)

    def each(self, selector, expression):
        """The expression's value for each element `x`."""
        return self.value(
            f"[...document.querySelectorAll(arguments[0])].map(x => {expression})", selector
        )

    def texts(self, selector):
        return [" ".join(text.split()) for text in self.each(selector, "x.textContent")]

    def _emulate(self, command, parameters):
        self.send("/goog/cdp/execute", cmd=f"Emulation.{command}", params=parameters)


@contextmanager
def chromium():
    binary, command = require_tool("chromium"), [require_tool("chromedriver"), "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as driver:
        try:
            lines = (re.search(r"successfully on port (\d+)", line) for line in driver.stdout)
            browser = Browser(int(next(filter(None, lines))[1]), binary)
            try:
                yield browser
            finally:
                browser.send("", "DELETE")
        finally:
            driver.terminate()
