import contextlib
import json
import os
import shutil
import signal
import subprocess
import threading

import numpy as np
import pytest
from bs4 import BeautifulSoup
from scipy.spatial.distance import cdist

from casejax import load
from casejax.evaluation.report.charts import learning_charts
from casejax.evaluation.report.entity_map import entity_map
from casejax.evaluation.report.render import Data, Mistake, Report, render
from casejax.evaluation.report.thresholds import lowest_threshold

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
FLAGS += " --disable-component-update --disable-sync --remote-debugging-pipe"
MARKUP = "</script><img src=x onerror=\"document.title='ran'\"> {{ 7*7 }} &amp; "
DESKTOP, PHONE = 1200, 360
KEY_CODES = {"Tab": 9, "Enter": 13, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}

NAMES = ["java", "javascript", "ruby-on-rails", MARKUP.strip(), *(f"entity-{number}" for number in range(316))]
SENTENCES = ["Java.", "javascript", "(c)", "c++", "c++11", "c#", ".net", "asp.net", "the net", "node.js", "so...café"]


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

    def load(self, method, **params):
        self.events.clear()
        self.call(method, **params)
        while not self.heard("Page.loadEventFired"):
            self._read()
        self.value("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")

    def open(self, path, width=DESKTOP):
        self.load("Page.navigate", url="about:blank")
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=1000, deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setTouchEmulationEnabled", enabled=width == PHONE)
        self.load("Page.navigate", url=path.as_uri())

    def back(self):
        history = self.call("Page.getNavigationHistory")
        self.load("Page.navigateToHistoryEntry", entryId=history["entries"][history["currentIndex"] - 1]["id"])

    def value(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def each(self, selector, expression="it.textContent"):
        """The expression's value for each visible element, which it calls `it`."""
        elements = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.value(f"{elements}.filter(it => it.checkVisibility()).map(it => {expression})")

    def type(self, box, text):
        self.each(box, "(it.focus(), it.select())")
        self.call("Input.insertText", text=text)

    def press(self, key):
        text = "\r" if key == "Enter" else ""
        self.call("Input.dispatchKeyEvent", type="keyDown", key=key, text=text, windowsVirtualKeyCode=KEY_CODES[key])

    def click(self, x, y):
        for kind in "mousePressed", "mouseReleased":
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def tap(self, x, y):
        self.value("void (window.clicked = new Promise(done => addEventListener('click', () => done())))")
        self.call("Input.dispatchTouchEvent", type="touchStart", touchPoints=[{"x": x, "y": y}])
        self.call("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])
        self.value("clicked")

    def centre(self, selector):
        self.each(selector, "it.scrollIntoView({block: 'center'})")
        [box] = self.each(selector, "it.getBoundingClientRect().toJSON()")
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def search(self, text):
        self.type("#error-search", text)
        return self.each(".question")

    def chosen(self):
        """The chosen entity, then its neighbours."""
        return self.each("#neighbours :is(b, button)", "it.firstChild.textContent")


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    if not (BROWSER and os.name == "posix"):
        pytest.skip("needs Chromium on the PATH")
    profile = tmp_path_factory.mktemp("profile")
    flags = [*FLAGS.split(), f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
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


@pytest.fixture(scope="module")
def vectors():
    """Tight clusters, whose members t-SNE puts on top of each other."""
    random = np.random.default_rng(0)
    return random.normal(size=(20, 16))[np.arange(len(NAMES)) % 20] + 0.1 * random.normal(size=(len(NAMES), 16))


@pytest.fixture(scope="module")
def neighbours(vectors):
    """Each name, then its five nearest."""
    order = np.argsort(cdist(vectors, vectors, "cosine"))[:, :6]
    return {name: [NAMES[index] for index in row] for name, row in zip(NAMES, order, strict=True)}


@pytest.fixture(scope="module")
def made_up(vectors, tmp_path_factory):
    """A page with a full map, and with no run behind it."""
    sentences = [*SENTENCES, MARKUP + "w" * 200, *(f"plain question {number}" for number in range(30))]
    # Of the 40 surest answers 30 are right, and of the 10 surest 9, though not the very surest.
    confidence = np.repeat([0.9, 0.6, 0.2], [10, 30, 60])
    right = np.repeat([False, True, False], [1, 29, 70])
    scores = {"questions": 100, "accuracy": 0.29, "interval": (0.2, 0.4), "top5": 0.5, "mrr": 0.4}
    scores |= {"calibration_error": 0.1, "baselines": {"commonest": 0.1, "copy_tag": 0.0}}
    scores |= {"attenuation": [], "by_frequency": {"tag": [], "answer": []}}
    report = Report(
        run="made-up",
        system="case-cc",
        data=Data([MARKUP], 1000, len(NAMES), "test", as_posts=False, from_definitions=True, end_at_blank=False),
        scores=scores,
        thresholds={wanted: lowest_threshold(wanted, confidence, right, np.arange(100)) for wanted in (0.7, 0.9, 0.95)},
        calibration=[],
        learning=[],
        map=entity_map(NAMES, vectors, np.ones(len(NAMES), int)),
        mistakes=[Mistake(f"{text} ", "", ["<i>tag</i>"], "x", 2, {"whole model": [("y", 0.5)]}) for text in sentences],
        wrong=len(sentences),
    )
    path = tmp_path_factory.mktemp("report") / "report.html"
    path.write_text(render(report), "utf-8")
    return path


def test_the_page_is_offline_and_text_stays_text(page, made_up):
    page.open(made_up)
    assert page.search("<img") == [f"{MARKUP}{'w' * 200} x"]
    page.type("#entity-search", MARKUP)
    assert page.chosen()[0] == MARKUP.strip()
    assert page.value("document.querySelectorAll('img, .tag i').length") == 0
    assert page.value("document.title") == "made-up: casejax report"
    assert [event["request"]["url"] for event in page.heard("Network.requestWillBeSent")] == [made_up.as_uri()]
    assert page.heard("Runtime.exceptionThrown") + page.heard("Log.entryAdded") == []
    assert b'<meta name="generator" content="casejax">' in made_up.read_bytes()[:500]


def test_errors_come_a_page_at_a_time(page, made_up):
    page.open(made_up)
    assert page.each("#count") == ["Showing 25 of 42"]
    page.click(*page.centre("#more"))
    assert len(page.each(".question")) == 42
    assert page.search("17 PLAIN") == ["plain question 17 x"]
    assert page.each("#count") == ["Showing 1 of 1"]


def test_the_search_matches_whole_words(page, made_up):
    page.open(made_up)
    expected = {
        "java": ["Java."],
        "java*": ["Java.", "javascript"],
        "c": ["(c)"],
        "C++": ["c++"],
        "c#": ["c#"],
        ".net": [".net"],
        "net": ["the net"],
        "asp.net": ["asp.net"],
        "node": [],
        "caf": [],
        "café": ["so...café"],
        "(c": ["(c)"],
        "[\\": [],
        "model": [],
    }
    assert {query: [row.removesuffix(" x") for row in page.search(query)] for query in expected} == expected


def test_search_boxes_and_results_agree_after_back(page, made_up, neighbours):
    page.open(made_up)
    page.search("c#")
    page.type("#entity-search", "java")
    page.load("Page.navigate", url="about:blank")
    page.back()
    assert page.each("input", "it.value") == ["java", "c#"]
    assert page.each(".question") == ["c# x"]
    assert page.chosen() == neighbours["java"]


def test_thresholds_that_rest_on_little_or_do_not_exist_say_so(page, made_up):
    page.open(made_up)
    assert page.each("#thresholds tbody tr", "[...it.cells].map(cell => cell.textContent)") == [
        ["70%", "0.201", "40.0% 40 of 100", "72.5% 57% to 84%"],
        ["90%", "0.601 too few", "10.0% 10 of 100", "90.0% 60% to 98%"],
        ["95%", "no threshold reaches it"],
    ]


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_each_dot_and_label_gives_its_own_neighbours(page, made_up, neighbours, width):
    page.open(made_up, width)
    assert page.value("document.documentElement.scrollWidth") <= width
    page.centre("#dots")
    click_on_whatever_is_there = """{
        const box = it.getBoundingClientRect();
        document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2).click();
        const listed = [...document.querySelectorAll('#neighbours :is(b, button)')];
        return [it.textContent, listed.map(name => name.firstChild.textContent)];
    }"""
    dots, labels = (dict(page.each(selector, click_on_whatever_is_there)) for selector in (".dot", ".dot span"))
    assert dots == {name: neighbours[name] for name in NAMES[:300]}
    assert len(labels) > 5
    assert labels == {name: neighbours[name] for name in labels}


def test_a_click_and_a_tap_choose_an_entity(page, made_up, neighbours):
    page.open(made_up, PHONE)
    page.click(*page.centre("[title=entity-200]"))
    assert page.chosen() == neighbours["entity-200"]
    page.tap(*page.centre("[title=entity-100]"))
    assert page.chosen() == neighbours["entity-100"]
    assert page.each(".dot.chosen") == ["entity-100"]
    assert {*page.each(".dot.neighbour")} == {*neighbours["entity-100"][1:]} & {*NAMES[:300]}
    page.click(*page.centre("#neighbours button:first-of-type"))
    assert page.chosen() == neighbours[neighbours["entity-100"][1]]


def test_the_keyboard_reaches_every_dot(page, made_up, neighbours):
    page.open(made_up)
    page.each("#entity-search", "it.focus()")
    page.press("Tab")
    page.press("Enter")
    assert page.chosen() == neighbours["java"]
    page.press("ArrowRight")
    assert page.chosen() == neighbours[page.each(".dot:focus")[0]] != neighbours["java"]
    visited = page.value("""Array.from({length: 300}, () => {
        document.activeElement.dispatchEvent(new KeyboardEvent('keydown', {key: 'ArrowRight'}));
        return document.querySelector('#neighbours b').textContent;
    })""")
    assert sorted(visited) == sorted(NAMES[:300])

    page.each(".dot[style*='--row: 8']", "it.focus()")
    rows = []
    for key in "ArrowUp", "ArrowDown":
        page.press(key)
        rows += page.each(".dot:focus", "Number(it.style.getPropertyValue('--row'))")
    assert rows[0] < min(8, rows[1])


def test_any_entity_can_be_searched_for(page, made_up, neighbours):
    page.open(made_up)
    for query, name in ("Java", "java"), ("ruby on rails", "ruby-on-rails"), ("entity-315", "entity-315"):
        page.type("#entity-search", query)
        assert page.chosen() == neighbours[name]
    assert "too rare for a dot" in page.each("#neighbours")[0]
    page.type("#entity-search", "rails")
    assert (page.chosen(), page.each("#suggestions button")) == ([], ["ruby-on-rails"])
    page.press("Enter")
    assert page.chosen() == neighbours["ruby-on-rails"]
    page.type("#entity-search", "cobol")
    assert (page.chosen(), page.each("#suggestions")) == ([], ["No entity has that name."])


def test_a_threshold_never_splits_equal_probabilities():
    confidence, right = np.array([0.9, 0.9, 0.5, 0.5], np.float32), np.array([True, True, True, False])
    assert lowest_threshold(0.75, confidence, right, np.arange(4))[:4] == (0, 4, 1, 0.75)
    assert lowest_threshold(0.8, confidence, right, np.arange(4))[:4] == (0.501, 2, 0.5, 1)
    assert lowest_threshold(0.8, confidence, ~right, np.arange(4)) is None


@pytest.mark.parametrize("metric", ["accuracy", "MRR"])
def test_the_dev_curve_names_its_unit(metric):
    [chart] = learning_charts([{"stage": "posts", "step": step, "dev": 0.5} for step in range(1000)], metric)
    assert chart.y.title == metric
    assert chart.note.lower().startswith(metric.lower())
    assert chart.lines["posts"][-1] == (999, 0.5)


def read_report(casejax, run, folder, *words):
    casejax("eval", run, "--report", folder / "new" / "report.html", *words)
    return BeautifulSoup((folder / "new" / "report.html").read_text("utf-8"), "lxml")


def texts(element, selector):
    return [found.text for found in element.select(selector)]


def test_the_page_explains_its_terms(casejax, runs, tmp_path, page):
    read_report(casejax, runs / "case-cc", tmp_path)
    page.open(tmp_path / "new" / "report.html", PHONE)
    assert page.value("document.documentElement.scrollWidth") <= PHONE
    assert {"cloze", "candidates", "head", "Dev", "language model", "counts"} <= {*page.each("dfn")}
    text = page.value("document.body.innerText")
    for phrase in (
        "ranks 5 entities",
        "the posts in posts.csv",
        "the test questions that came with the data",
        "Mean reciprocal rank",
        "always giving the commonest answer",
        "has any evidence training saw it with",
        "from 0 to 1",
        "the right answer in its blank",
    ):
        assert phrase.lower() in text.lower()
    assert str(runs.parent) not in text


def test_the_page_says_when_it_scores_held_out_posts(casejax, runs, tmp_path):
    report = read_report(casejax, runs / "cc", tmp_path, "--split", "dev-posts", "--typing")
    [introduction] = texts(report, "#introduction")
    for phrase in "clozes from held-out posts", "ends at its blank", "its scores may flatter":
        assert phrase in introduction
    assert "question" not in introduction + texts(report, "#thresholds")[0]


def test_each_part_answers_as_explain_says(casejax, runs, table, tmp_path):
    file = table("q.csv", ("question", "tags", "answer"), [("it runs on ___", "django", "fortran")])
    report = read_report(casejax, runs / "case-cc", tmp_path, "--questions", file)
    explained = load(runs / "case-cc").explain("it runs on ___", "django", top_k=3)
    assert texts(report, "li dt") == ["whole model", "language model", "counts"]
    assert texts(report, "li dd span") == [answer for part in explained[:3] for answer, _ in part]
    assert {"Training loss", "Dev score", "Map of entities"} <= {*texts(report, "h2")}
    assert len(report.select(".dot")) == 4
    assert "the questions in q.csv" in texts(report, "#introduction")[0]


def test_a_system_with_no_training_and_no_embeddings(casejax, runs, tmp_path):
    report = read_report(casejax, runs / "cc", tmp_path)
    assert not {"Training loss", "Map of entities"} & {*texts(report, "h2")}
    assert texts(report, ".tiles b")[0] == "40.0%"
    assert texts(report, "#attenuation b") == ["80.0%", "40.0%", "40.0% + 40.0%", "40.0% + 40.0%", "20.0% + 20.0%"]
    assert texts(report, "li mark") == ["cobol", "fortran", "linux"]


def test_the_report_never_overwrites_the_questions(casejax, runs, table):
    file = table("q.csv", ("question", "answer"), [("in ___", "java")])
    message = casejax("eval", runs / "cc", "--questions", file, "--report", file, refused=True)
    assert "--report would overwrite the questions" in message
