"""Chromium, and what the page's tests do with it."""

import json
import os
import shutil
import subprocess
from itertools import count
from urllib.parse import urlencode

from selenium import webdriver
from selenium.common import StaleElementReferenceException

from tests.harness import eventually

CHROMIUM, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
DESK, PHONE = (1280, 800), (390, 700)

# Requests whose path holds the text get their answers only after release().
_HOLD = """
const [text, plain] = [arguments[0], window.fetch];
const released = new Promise((resolve) => (window.release = resolve));
window.held = 0;
window.fetch = async (path, options) => {
  const response = await plain(path, options);
  if (path.includes(text)) {
    window.held += 1;
    await released;
  }
  return response;
};
"""
_VISITS = count()
_VISIBLE = "return [...document.querySelectorAll(arguments[0])].filter((e) => e.checkVisibility())"


class Page(webdriver.Chrome):
    @classmethod
    def start(cls):
        options = webdriver.ChromeOptions()
        options.binary_location = CHROMIUM
        flags = (
            "--headless --disable-gpu --disable-quic --no-first-run --disable-sync "
            "--disable-background-networking --disable-component-update --no-proxy-server "
            "--window-size=1280,900 --disable-smooth-scrolling --disable-extensions"
        )
        for flag in flags.split() + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        return cls(options, webdriver.ChromeService(DRIVER))

    def set_up(self, url, folder):
        self.url, self.folder = str(url).rstrip("/"), folder
        downloads = {"behavior": "allow", "downloadPath": str(folder)}
        self.execute_cdp_cmd("Browser.setDownloadBehavior", downloads)
        self.resize(*DESK)

    def resize(self, width, height):
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)

    def open(self, address="", **settings):
        """A new query makes it a new page, and costs less than a visit to another site."""
        self.get(f"{self.url}/?{next(_VISITS)}#{address}?{urlencode(settings)}")
        self.one("#table")

    @property
    def shown_id(self):
        return self.current_url.partition("#")[2].partition("?")[0].partition("/")[2]

    def all(self, selector):
        return self.execute_script(_VISIBLE, selector)

    def one(self, selector):
        """Once it can be seen."""
        return eventually(lambda: self.all(selector))[0]

    def texts(self, selector):
        return self.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
        )

    def says(self, selector, text):
        """Wait until one of them holds the text, and give all that it says."""
        return eventually(lambda: next((own for own in self.texts(selector) if text in own), None))

    def values(self, selector):
        return self.execute_script(
            "return [...document.querySelectorAll(arguments[0])]"
            ".map(e => e.type === 'checkbox' ? e.checked : e.value)",
            selector,
        )

    def act(self, selector, action):
        """The page may draw the element anew between finding it and using it."""

        def done():
            try:
                action(self.one(selector))
            except StaleElementReferenceException:
                return False
            return True

        eventually(done)

    def press(self, selector):
        self.act(selector, lambda element: element.click())

    def type(self, selector, *keys):
        self.act(selector, lambda element: element.send_keys(*keys))

    def select(self, selector, value):
        find = "return [...arguments[0].options].find((own) => own.value === arguments[1])"
        self.act(selector, lambda element: self.execute_script(find, element, value).click())

    def choose(self, name, text=None, into="#file", **how):
        if text is not None:
            (self.folder / name).write_text(text, **{"encoding": "utf-8"} | how)
        self.type(into, str(self.folder / name))

    def is_read(self, name=""):
        self.one("#fit:enabled")
        return self.says("#data:not([aria-busy=true]) #data-summary", name)

    def fit(self):
        self.press("#fit:enabled")
        return self.one("#result #brief").text

    def hold(self, text):
        self.execute_script(_HOLD, text)

    def download(self, button, name):
        self.one("#downloads")
        self.find_element("xpath", f"//*[@id='downloads']/button[.='{button}']").click()
        saved = self.folder / name
        return eventually(lambda: saved.exists() and saved.read_text(encoding="utf-8-sig"))

    def run_curl(self):
        commands = self.says("#curl", "curl")
        settings = {"cwd": self.folder, "env": os.environ | {"no_proxy": "*"}}
        return json.loads(subprocess.check_output(commands, shell=True, **settings))

    def box(self, selector):
        find = "return document.querySelector(arguments[0]).getBoundingClientRect()"
        return self.execute_script(find, selector)

    def touch(self, *steps):
        """Each step has every finger's place."""
        for k, places in enumerate([*steps, ()]):
            kind = "touchEnd" if not places else "touchMove" if k else "touchStart"
            points = [{"x": x, "y": y, "id": n} for n, (x, y) in enumerate(places)]
            self.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
