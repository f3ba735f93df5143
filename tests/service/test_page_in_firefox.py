"""The page's main path, in Firefox."""

import pytest
from selenium.webdriver import Keys

from tests import tables
from tests.service.browser import FIREFOX, GECKODRIVER, FirefoxPage

pytestmark = pytest.mark.skipif(
    not (FIREFOX and GECKODRIVER), reason="Needs Firefox and geckodriver"
)


def test_from_a_file_to_an_answer_a_forecast_a_map_and_a_download(api, tmp_path):
    with FirefoxPage.start(api.base_url, tmp_path) as page:
        page.open()
        page.choose("games.csv", (tables.TABLES / "baseball_games.csv").read_text())
        page.is_read("games.csv")
        page.press("[name=order_effect]")
        assert "The home advantage is 0.302 (95% interval" in page.fit()
        page.says("#chances", "Milwaukee wins")
        page.one("#chart")
        assert "home advantage,0.302" in page.download("CSV", "games-result.csv")

        page.choose("caith.csv", (tables.TABLES / "caith.csv").read_text() + "green,1,2,-3,4,5\n")
        assert page.one("#preview mark").text == "-3"
        page.press("#doubts button")
        page.is_read("caith.csv")
        page.select("[aria-label='Role of black']", "ignore")
        page.is_read("5 rows by 4 columns")
        page.type("[name=dimensions]", "2", Keys.ENTER)
        page.says("#map text.rows", "medium")
        page.refresh()
        page.type("#search", "fair")
        page.one("#map .found")
        assert page.fits_the_screen()
