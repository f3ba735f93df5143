"""Chromium and Firefox, and what the page's tests do with them."""

import json
import os
import shutil
import subprocess
from itertools import count
from urllib.parse import urlencode

from selenium import webdriver
from selenium.common import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys

from tests.harness import eventually

CHROMIUM, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
GECKODRIVER = shutil.which("geckodriver")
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
_MOST_TRIES = 8
_VISITS = count()
_VISIBLE = "return [...document.querySelectorAll(arguments[0])].filter((e) => e.checkVisibility())"
# About how many presses of Tab lead from the focus to an element. It is negative for Shift and Tab.
_TABS = """
const [target, now] = [arguments[0], document.activeElement];
const controls = "a, button, input, select, textarea, summary, [tabindex]";
const stops = [...document.querySelectorAll(controls)]
  .filter((e) => e === now || (e.tabIndex >= 0 && !e.disabled && e.checkVisibility()));
if (!stops.includes(target)) throw new Error(`The keyboard cannot reach ${target.outerHTML}`);
return stops.indexOf(target) - stops.indexOf(now);
"""
_IS_IN_SIGHT = """
const box = arguments[0].getClientRects()[0];
const top = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
return arguments[0].contains(top);
"""


class Visitor:
    """With `by_keyboard`, it gets to each control by Tab, and works it with the keys."""

    by_keyboard = False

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

    def strike(self, *keys):
        ActionChains(self, duration=0).send_keys(*keys).perform()

    def tab_to(self, element):
        for _ in range(_MOST_TRIES):
            if not (steps := self.execute_script(_TABS, element)):
                if self.execute_script(_IS_IN_SIGHT, element):
                    return
                steps = -1  # A picture that came late may have moved it. Go back, and come again.
            keys = ActionChains(self, duration=0)
            keys = keys.key_down(Keys.SHIFT) if steps < 0 else keys
            keys.send_keys(Keys.TAB * abs(steps)).key_up(Keys.SHIFT).perform()
        raise AssertionError(f"Tab does not bring into sight {element.get_attribute('outerHTML')}")

    def press(self, selector):
        def by_keys(element):
            is_link = element.tag_name == "a"
            self.tab_to(element)
            self.strike(Keys.ENTER if is_link else Keys.SPACE)

        self.act(selector, by_keys if self.by_keyboard else lambda element: element.click())

    def type(self, selector, *keys):
        def typed(element):
            if self.by_keyboard and element.get_attribute("type") != "file":
                self.tab_to(element)
            element.send_keys(*keys)

        self.act(selector, typed)

    def select(self, selector, value):
        def selected(element):
            find = "return [...arguments[0].options].find((own) => own.value === arguments[1])"
            option = eventually(lambda: self.execute_script(find, element, value))
            if not self.by_keyboard:
                return option.click()
            downs = Keys.DOWN * option.get_property("index")
            self.tab_to(element)
            return self.strike(Keys.SPACE, Keys.HOME, downs, Keys.ENTER)

        self.act(selector, selected)

    def chosen(self, selector):
        """The words that each menu shows."""
        return self.texts(f"{selector} option:checked")

    def has_focus(self, selector):
        return eventually(lambda: self.all(f":is({selector}):focus"))

    def fits_the_screen(self):
        return self.execute_script("return document.documentElement.scrollWidth <= innerWidth")

    def choose(self, name, text=None, into="#file", **how):
        if text is not None:
            (self.folder / name).write_text(text, **{"encoding": "utf-8"} | how)
        self.type(into, str(self.folder / name))

    def is_read(self, name=""):
        self.one("#fit:enabled")
        return self.says("#data:not([aria-busy=true]) #data-summary", name)

    def fit(self):
        self.press("#fit:enabled")
        return self.says("#result:not(:has(#edited)) #brief", "")

    def hold(self, text):
        self.execute_script(_HOLD, text)

    def download(self, button, name):
        self.one("#downloads")
        self.press(
            f"#downloads button:nth-of-type({self.texts('#downloads button').index(button) + 1})"
        )
        saved = self.folder / name
        return eventually(lambda: saved.exists() and saved.read_text(encoding="utf-8-sig"))

    def run_curl(self):
        commands = self.says("#curl", "curl")
        settings = {"cwd": self.folder, "env": os.environ | {"no_proxy": "*"}}
        return json.loads(subprocess.check_output(commands, shell=True, **settings))

    def box(self, selector):
        find = "return document.querySelector(arguments[0]).getBoundingClientRect()"
        return self.execute_script(find, selector)


class Page(Visitor, webdriver.Chrome):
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
        self.by_keyboard = False

    def resize(self, width, height):
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)

    def touch(self, *steps):
        """Each step has every finger's place."""
        for k, places in enumerate([*steps, ()]):
            kind = "touchEnd" if not places else "touchMove" if k else "touchStart"
            points = [{"x": x, "y": y, "id": n} for n, (x, y) in enumerate(places)]
            self.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})


class FirefoxPage(Visitor, webdriver.Firefox):
    @classmethod
    def start(cls, url, folder):
        options = webdriver.FirefoxOptions()
        options.binary_location = FIREFOX
        options.add_argument("--headless")
        preferences = {
            "browser.download.folderList": 2,
            "browser.download.dir": str(folder),
            "network.proxy.type": 0,
            "network.dns.forceResolve": "127.0.0.1",  # So that it calls nothing beyond the machine.
        }
        for name, value in preferences.items():
            options.set_preference(name, value)
        page = cls(options, webdriver.FirefoxService(GECKODRIVER))
        page.url = str(url).rstrip("/")
        page.folder = folder
        page.set_window_size(*DESK)
        return page
