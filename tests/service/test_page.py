"""The page, in Chromium."""

import json
import os
import shutil
import subprocess
from contextlib import suppress

import pytest
from selenium import webdriver
from selenium.common import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

from tests import tables
from tests.harness import QUICK_DEVIANCE, eventually

CHROMIUM, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
pytestmark = pytest.mark.skipif(not (CHROMIUM and DRIVER), reason="Needs chromium and chromedriver")


class Page(webdriver.Chrome):
    def one(self, selector):
        """Once it can be seen."""

        def visible():
            # The map is drawn anew when its size settles, which can fall between the two calls.
            with suppress(StaleElementReferenceException):
                found = self.find_elements("css selector", selector)
                return next((element for element in found if element.is_displayed()), None)

        return eventually(visible)

    def settle(self):
        """A change of layout resets the map and draws it anew, in the next frame."""
        two_frames = "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"
        self.execute_async_script(two_frames)

    def texts(self, selector):
        return self.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
        )

    def choose_file(self, path):
        eventually(lambda: self.find_elements("css selector", "#model-form [disabled][name]"))
        self.find_element("id", "file").send_keys(str(path))


def open_browser(downloads):
    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --no-proxy-server --window-size=1400,950"
    )
    for flag in flags.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    return Page(options, webdriver.ChromeService(DRIVER))


@pytest.fixture
def page(tmp_path):
    with open_browser(tmp_path) as browser:
        yield browser
        assert [entry for entry in browser.get_log("browser") if entry["source"] != "network"] == []


def test_from_a_file_to_a_map_that_has_its_own_link(page, api, tmp_path):
    given = tables.as_json("caith") | {
        "rows": ["<img src=x onerror=alert(1)>", "$x$", "=1+1", "dark eyes"]
    }
    lines = [
        ["", *given["columns"]],
        *(
            [row, *map(int, counts)]
            for row, counts in zip(given["rows"], given["counts"], strict=True)
        ),
    ]
    (tmp_path / "it's.csv").write_text(
        "\n".join(";".join(map(str, line)) for line in lines), encoding="utf-16"
    )
    page.get(str(api.base_url))
    page.choose_file(tmp_path / "it's.csv")
    assert "utf-16, separated by semicolons" in page.one("#reading-body p").text
    page.one("[name=dimensions]").send_keys("3", Keys.ENTER)
    page.one("#map path.rows")
    page.settle()
    assert set(given["rows"]) <= set(page.texts("#map text.rows"))

    page.one("#search").send_keys("dark eyes")
    page.settle()
    ActionChains(page).move_to_element(page.one("#map .found")).perform()
    assert "dark eyes" in page.one("#tooltip").text
    for change in (
        lambda: page.one("#map").send_keys("+"),
        lambda: Select(page.one("#axis-y")).select_by_value("2"),
    ):
        before = page.one("#map path.columns").get_attribute("d")
        change()
        page.settle()
        assert page.one("#map path.columns").get_attribute("d") != before
    page.one("#downloads button").send_keys(Keys.ENTER)
    assert "Axis 3" in eventually(
        lambda: (saved := tmp_path / "map.svg").exists() and saved.read_text()
    )

    (commands,) = page.texts("#curl")
    printed = subprocess.run(
        commands, shell=True, cwd=tmp_path, capture_output=True, env=os.environ | {"no_proxy": "*"}
    )
    assert json.loads(printed.stdout)["result"]["rows"]["labels"] == given["rows"]
    page.refresh()
    assert page.one("#result-title").text == "Inner product, 3 dimensions"


def test_an_example_is_compared_behind_a_key(page, cluster):
    url = str(cluster.start_api(EGM_API_KEYS=(key := "0123456789abcdef")).base_url)
    cluster.start_node(processes=2)
    page.get(url)
    eventually(lambda: page.find_elements("css selector", "#model-form [disabled][name]"))
    Select(page.one("#example")).select_by_value("mental_health")
    page.one("#key").send_keys(key, Keys.ENTER)
    page.one("#reading-body table")
    Select(page.one("[name=geometry]")).select_by_value("inner_product")
    page.one("#compare").click()
    page.one("#comparison img")
    page.find_element("partial link text", "1 dimension").click()
    page.one("#chart")
    assert f"{QUICK_DEVIANCE:.2f}" in page.texts("#statistics dd")


def test_on_a_phone_one_press_brings_a_map_into_view(page, api):
    screen = {"width": 390, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    page.get(str(api.base_url))
    eventually(lambda: page.find_elements("css selector", "#model-form [disabled][name]"))
    page.one("#try").click()
    page.one("#downloads button")
    page.settle()
    assert len(page.texts("#map text.rows, #map text.columns")) == 4 + 5
    box = page.execute_script("return document.getElementById('map').getBoundingClientRect()")
    assert 0 <= box["top"] < box["bottom"] <= screen["height"]
    assert page.execute_script("return document.documentElement.scrollWidth") <= screen["width"]


def test_a_refused_file_is_read_again_with_its_family_and_roles(page, api, tmp_path):
    (tmp_path / "games.csv").write_text("beaten,best\nann,bo\nbo,ann\nann,bo\n")
    page.get(str(api.base_url))
    page.choose_file(tmp_path / "games.csv")
    page.one("#reading-body")
    Select(page.one("[name=family]")).select_by_value("bradley_terry")
    assert "winner and loser" in page.one("#error").text
    page.one("#more-options").send_keys("winner=best\nloser=beaten\t")
    assert "loser=beaten, winner=best" in page.one("#reading-body").text


def test_a_bad_file_shows_its_cause_and_the_reference_needs_no_network(page, api, tmp_path):
    (tmp_path / "bad.csv").write_text(",a,b\nx,1,2\ny,3,-4\n")
    page.get(str(api.base_url))
    page.choose_file(tmp_path / "bad.csv")
    assert "row 'y', column 'b' holds -4" in page.one("#error").text
    page.get(f"{api.base_url}/docs")
    page.one(".opblock")
    loaded = page.execute_script("return performance.getEntriesByType('resource').map(e => e.name)")
    assert all(name.startswith(str(api.base_url)) for name in loaded)
