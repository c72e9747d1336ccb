import contextlib
import json
import os
import shutil
import signal
import subprocess
import threading

import pytest
from bs4 import BeautifulSoup

from casejax.inference.loading import load

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
FLAGS += " --disable-component-update --disable-sync --remote-debugging-pipe"
MARKUP = "</script><img src=x onerror=\"document.title='ran'\"> {{ 7*7 }} &amp; "


class Page:
    """A tab, driven by the DevTools protocol: JSON messages that end in a zero byte."""

    def __init__(self, process):
        self.process, self.session, self.events, self.sent = process, {}, [], 0
        tab = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **tab, flatten=True)
        for domain in "Page", "Network", "Runtime", "Log":
            self.call(f"{domain}.enable")

    def _read(self):
        message = json.loads(b"".join(iter(lambda: self.process.stdout.read(1).strip(b"\0"), b"")))
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **params):
        self.sent += 1
        message = {"id": self.sent, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()
        return next(reply for reply in iter(self._read, None) if reply.get("id") == self.sent)["result"]

    def heard(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.heard("Page.loadEventFired"):
            self._read()

    def value(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get("value")

    def search(self, text):
        self.value("search.focus(), search.select()")
        self.call("Input.insertText", text=text)
        return self.shown()

    def shown(self):
        rows = "[...document.querySelectorAll('.question')]"
        return self.value(f"{rows}.filter(row => row.checkVisibility()).map(row => row.innerText)")


@pytest.fixture
def page(tmp_path):
    if not (BROWSER and os.name == "posix"):
        pytest.skip("needs Chromium on the PATH")
    flags = [*FLAGS.split(), f"--user-data-dir={tmp_path / 'profile'}", *["--no-sandbox"] * (os.geteuid() == 0)]
    # The browser reads descriptor 3 and writes 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", BROWSER, *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as process:

        def stop():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

        watchdog = threading.Timer(120, stop)
        watchdog.start()
        try:
            yield Page(process)
        finally:
            watchdog.cancel()
            stop()


def test_the_page_in_a_browser(casejax, runs, table, tmp_path, page):
    rows = [(f"plain question {number} on ___", "django", "fortran") for number in range(30)]
    rows += [(f"{MARKUP}___ {'w' * 200}", "spring", "<b>bold</b>")]
    report = tmp_path / "report.html"
    casejax(
        "eval",
        runs / "case-cc",
        "--questions",
        table("q.csv", ("question", "tags", "answer"), rows),
        "--report",
        report,
    )
    page.call("Emulation.setDeviceMetricsOverride", width=360, height=740, deviceScaleFactor=1, mobile=False)
    page.open(report)

    assert len(page.shown()) == 25
    page.value("more.click()")
    assert len(page.shown()) == 31
    assert page.value("document.documentElement.scrollWidth") <= 360
    assert page.search("17 PLAIN") == ["plain question 17 on fortran"]
    assert page.search("nothing like this") == []
    assert page.search("<img") == [f"{MARKUP}<b>bold</b> {'w' * 200}"]
    assert page.value("count.textContent") == "Showing 1 of 1"

    assert page.value("document.querySelectorAll('img, mark b').length") == 0
    assert page.value("document.title") == "case-cc: casejax report"
    assert [event["request"]["url"] for event in page.heard("Network.requestWillBeSent")] == [report.as_uri()]
    assert page.heard("Runtime.exceptionThrown") + page.heard("Log.entryAdded") == []


def read_report(casejax, run, folder, *words):
    casejax("eval", run, "--report", folder / "new" / "report.html", *words)
    return BeautifulSoup((folder / "new" / "report.html").read_text("utf-8"), "lxml")


def texts(element, selector):
    return [found.text for found in element.select(selector)]


def test_each_part_answers_as_explain_says(casejax, runs, table, tmp_path):
    file = table("q.csv", ("question", "tags", "answer"), [("it runs on ___", "django", "fortran")])
    report = read_report(casejax, runs / "case-cc", tmp_path, "--questions", file)
    explained = load(runs / "case-cc").explain("it runs on ___", "django", top_k=3)
    assert texts(report, "li dt") == ["whole model", "language model", "counts"]
    assert texts(report, "li dd span") == [answer for part in explained[:3] for answer, _ in part]
    assert {"Training loss", "Dev score", "Entity embeddings"} <= {*texts(report, "h2")}
    assert len(report.select("#map circle")) == 4


def test_a_system_with_no_training_and_no_embeddings(casejax, runs, tmp_path):
    report = read_report(casejax, runs / "cc", tmp_path)
    assert not {"Training loss", "Entity embeddings"} & {*texts(report, "h2")}
    assert texts(report, ".tiles b")[0] == "40.0%"
    assert texts(report, "#attenuation b") == ["80.0%", "40.0%", "40.0% + 40.0%", "40.0% + 40.0%", "20.0% + 20.0%"]
    assert texts(report, "li mark") == ["cobol", "fortran", "linux"]


def test_the_report_never_overwrites_the_questions(casejax, runs, table):
    file = table("q.csv", ("question", "answer"), [("in ___", "java")])
    message = casejax("eval", runs / "cc", "--questions", file, "--report", file, refused=True)
    assert "--report would overwrite the questions" in message
