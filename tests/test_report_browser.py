"""Reports in Chromium, and in Firefox where it and geckodriver are installed."""

import json
import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from pages import PageMaker
from selenium import webdriver
from selenium.webdriver.common.by import By

import nidt

COLUMN = "<img src=x onerror=alert(1)>"
LEVEL = "</svg><script>alert(2)</script>"
TARGET = "</title>$a$ & {{7*7}}"
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1280,900"
)
PHONE, DESKTOP, A4 = (390, 844), (1280, 900), (688, 1016)  # a sheet's size within its margins
SMALLEST_TEXT = """
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), sizes = [];
    while (texts.nextNode())
        sizes.push(parseFloat(getComputedStyle(texts.currentNode.parentElement).fontSize));
    return Math.min(...sizes)"""
NARROWEST_NAME = (
    "return Math.min(...[...document.querySelectorAll('tbody th')].map(cell => cell.offsetWidth))"
)
OVERFLOWING = """
    return [document.documentElement, ...document.querySelectorAll('body, article')]
        .filter(box => box.scrollWidth > box.clientWidth + 1).map(box => box.tagName + box.id)"""
PARTED_LEVELS = """
    return [...document.querySelectorAll('.exhibit tbody tr')]
        .filter(row => row.cells[0].offsetTop != row.lastElementChild.offsetTop).length"""
USE_PRINT_STYLES = """
    for (const rule of document.styleSheets[0].cssRules)
        if (rule.media) rule.media.mediaText = rule.media.mediaText == 'print' ? 'all' : 'not all'"""


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """A plain tree in which every name is markup, and a classifier's page with limits and long names."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("browser")
    X = pd.DataFrame({COLUMN: rng.choice([LEVEL, "年齢"], 300), "x": rng.random(300)})
    y = pd.Series(np.where(X[COLUMN] == LEVEL, 9, -9) * X["x"] + rng.normal(0, 0.1, 300), name=TARGET)
    model = nidt.TreeRegressor(max_leaves=2, constraints=[nidt.GroupGap(COLUMN, at_most=50)]).fit(X, y)
    model.report(folder / "tree.html", X, y, include_rows=True)

    jobs = ["Self-employed, not incorporated", "Permanent_full_time_employment_contract", "学生"]
    X = pd.DataFrame({"job": rng.choice(jobs, 600), "debt": rng.integers(1000, 9000, 600)})
    y = pd.Series(np.where(X["debt"] > rng.normal(5000, 2000, 600), "written_off_as_a_loss", "repaid"))
    limits = [nidt.Bounds(upper=0.9, when="debt < 2500"), nidt.GroupGap("job", at_most=0.1)]
    make = PageMaker(nidt.TreeClassifier(max_leaves=2, constraints=limits).fit(X[:300], y[:300]))
    page = make.estimator_with([make.line("debt", 4), make.table("job", [0, 1, 1, 2, 0])])
    page.report(folder / "page.html", X[300:], y[300:], period=np.resize([2023, 2024], 300))
    return {name: (folder / f"{name}.html").as_uri() for name in ("tree", "page")}


@pytest.fixture(scope="module")
def chromium():
    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (binary and driver):
        (pytest.fail if os.environ.get("NIDT_REQUIRE_BROWSER") else pytest.skip)("Chromium is not installed.")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    for flag in FLAGS.split():
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture(scope="module")
def firefox():
    binary, driver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    if not (binary and driver):
        pytest.skip("Firefox or geckodriver is not installed.")
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = binary, True
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        yield browser


def show(browser, url, size=DESKTOP):
    viewport = {"width": size[0], "height": size[1]}
    if browser.name == "firefox":
        browser.browsing_context.set_viewport(context=browser.current_window_handle, viewport=viewport)
    else:
        metrics = viewport | {"deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    browser.get(url)
    if size == A4:
        browser.execute_script(USE_PRINT_STYLES)


def text_of(browser, selector):
    return browser.execute_script("return document.querySelector(arguments[0]).innerText", selector)


@pytest.mark.parametrize("name", ["chromium", "firefox"])
def test_it_reads_on_a_phone_a_desktop_and_a_sheet(name, reports, request):
    browser = request.getfixturevalue(name)
    for url in reports.values():
        for size in (PHONE, DESKTOP, A4):
            show(browser, url, size)
            assert browser.execute_script(OVERFLOWING) == []
            assert browser.execute_script(SMALLEST_TEXT) >= (10 if size == A4 else 12)
            assert browser.execute_script(NARROWEST_NAME) >= 65
            assert browser.execute_script(PARTED_LEVELS) == 0
            overview = browser.find_element(By.CLASS_NAME, "overview").rect
            assert overview["y"] + overview["height"] <= size[1] * (2 if size == PHONE else 1)


def test_the_first_screen_is_in_plain_words(chromium, reports):
    show(chromium, reports["page"])
    summary = text_of(chromium, "#summary")
    for words in (
        'the probability that y is "written_off_as_a_loss"',
        "Linear model",
        "0.5 is guessing",
        "The page is the whole model",
        "Inconclusive Between groups by job",
        'Proved Where debt is below 2,500, the probability of "written_off_as_a_loss" must be at most 90%',
    ):
        assert words in summary
    body, _, code = text_of(chromium, "body").rpartition("Reproducing it")
    python = re.compile(r"Bounds\(|GroupGap|predict_|Classifier|\w=")
    assert python.search(code) and not python.search(body)
    assert set(re.findall(r"(?<![\d.])\d{4,}|\s-\d|\de[-+]\d", body)) == {"2023", "2024"}


def test_the_page_loads_nothing_and_logs_nothing(chromium, reports):
    chromium.get_log("performance")
    show(chromium, reports["tree"])
    events = [json.loads(entry["message"])["message"] for entry in chromium.get_log("performance")]
    urls = {
        each["params"]["request"]["url"] for each in events if each["method"] == "Network.requestWillBeSent"
    }
    assert {url for url in urls if not url.startswith("data:")} == {reports["tree"]}
    assert chromium.get_log("browser") == []
    images = chromium.find_elements(By.TAG_NAME, "img")
    assert [bool(image.get_property("naturalWidth")) for image in images] == [True] * 2
    policy = chromium.find_element(By.CSS_SELECTOR, "meta[http-equiv=Content-Security-Policy]")
    assert policy.get_attribute("content").startswith("default-src 'none';")


def test_clicking_a_leaf_shows_its_card(chromium, reports):
    show(chromium, reports["tree"])
    for leaf in (1, 0):
        chromium.find_element(By.ID, f"leaf-{leaf}").click()
        assert text_of(chromium, ".card:target").startswith(f"Leaf {leaf}")


def test_hostile_names_stay_text(chromium, reports):
    show(chromium, reports["tree"])
    assert chromium.title == f"Model report: {TARGET}"
    assert chromium.find_elements(By.CSS_SELECTOR, "script, [onerror]") == []
    for section in ("#tree", "#leaves", "#groups", "#rows"):
        text = text_of(chromium, section)
        assert COLUMN in text and LEVEL in text
