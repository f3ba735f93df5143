"""The page, in Chromium."""

import os
import re
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from selenium.webdriver import ActionChains, Keys

from egm_core import Options, ReadOptions
from tests import tables
from tests.harness import EGM, QUICK_DEVIANCE, QUICK_FIT, eventually
from tests.service.browser import CHROMIUM, DESK, DRIVER, PHONE, Page
from tests.service.test_history import GAMES, games

pytestmark = pytest.mark.skipif(not (CHROMIUM and DRIVER), reason="Needs chromium and chromedriver")

# By default only the hardest way, which also shows that nothing covers a control.
WAYS = os.environ.get("PAGE_WAYS", "keyboard-phone").split()
SLOW = {"geometry": "distance", "dimensions": 3, "starts": 1000}
COUNTS = "shop,tea,milk,cola\nnorth,30,10,12\nsouth,11,40,13\nwest,12,15,50\n"
SURVEY = "who,q1,q2,q3,q4\n" + "".join(
    f"p{k},{k % 5 + 1},{k % 3 + 1},{k % 4 + 1},{k % 2 + 1}\n" for k in range(20)
)
PAIRS = "ann,bo\nbo,cy\ncy,ann\nann,cy\nbo,ann\nann,di\ndi,bo\ncy,di\nann,bo\n"


def text_of(name):
    return (tables.TABLES / f"{name}.csv").read_text()


def running(api):
    listed = api.get("/v1/fits", params={"status": ["queued", "running"]}).json()["items"]
    return [job["id"] for job in listed]


@pytest.fixture(scope="session")
def browser():
    with Page.start() as own:
        yield own


@pytest.fixture
def page(browser, api, tmp_path):
    browser.set_up(api.base_url, tmp_path)
    yield browser
    for job in running(api):
        api.post(f"/v1/fits/{job}/cancel")
    assert [entry for entry in browser.get_log("browser") if entry["source"] != "network"] == []


@pytest.fixture(params=WAYS)
def visitor(request, page):
    """A page that is used in one of the ways. Whatever it ends on must fit the screen."""
    hand, screen = request.param.split("-")
    page.by_keyboard = hand == "keyboard"
    page.resize(*{"desk": DESK, "phone": PHONE}[screen])
    yield page
    assert page.fits_the_screen()


def uploads(api, name):
    listed = api.get("/v1/tables", params={"limit": 50}).json()["items"]
    return [own["id"] for own in listed if own["filename"] == name]


def test_from_a_file_to_a_map_that_has_its_own_link(page):
    page.open()
    rows = ["<img src=x onerror=alert(1)>", "$x$", "=1+1", "Łódź café"]
    lines = [line.split(",")[1:] for line in text_of("caith").splitlines()]
    text = "\n".join(";".join([row, *own]) for row, own in zip(["eye", *rows], lines, strict=True))
    page.choose(name := "it's <b>é.csv", text, encoding="utf-16")
    assert page.is_read() == f"{name}: 4 rows by 5 columns, total 5,387"
    page.type("[name=dimensions]", "3", Keys.ENTER)
    page.one("#map path.rows")
    assert set(rows) <= set(page.texts("#map text.rows"))
    assert page.one("#brief").text.startswith("A map in 3 dimensions was fitted to 4 rows (eye)")

    page.select("#axis-y", "3")
    page.says("#title-y", "Axis 3")
    page.choose("shades.csv", "eye,shade\n$x$,<i>pale\n=1+1,deep\n", into="#groups")
    page.says("#legend", "<i>pale")
    picture = page.download("Picture (SVG)", "it s b é-map.svg")
    assert page.texts("#title-y")[0][2:] in picture
    assert "&lt;i&gt;pale" in picture
    assert re.search(r"\nrows;'=1\+1;-?\d,\d+;", page.download("CSV", "it s b é-result.csv"))
    assert page.run_curl()["result"]["rows"]["labels"] == rows

    page.refresh()
    page.says("#legend", "<i>pale")
    assert page.one("#result-title").text == "Inner product, 3 dimensions"
    assert page.values("#axis-y, [name=dimensions]") == ["3", "3"]
    assert not page.all("main img, main b, main i")


def test_a_family_that_the_page_has_no_words_for_is_offered_and_fitted(page, api):
    page.open()
    page.execute_async_script(
        "const main = document.querySelector('script[type=module]').src;"
        "import(new URL('controls.js', main))"
        ".then(({ KINDS }) => delete KINDS.wordfish).then(arguments[0]);"
    )
    page.choose("survey.csv", SURVEY)
    page.press("#question summary")
    served = {family["name"]: family for family in api.get("/v1/models").json()["families"]}
    assert page.texts("#question [value=wordfish] > *") == [
        "wordfish",
        served["wordfish"]["description"],
    ]
    page.press("#question [value=wordfish]")
    page.is_read()
    assert page.values("[name=family]") == ["wordfish"]
    assert page.fit().startswith("The Wordfish model")


def test_a_corrected_file_is_read_again_and_keeps_its_roles(page):
    page.open()
    page.choose("shops.csv", COUNTS)
    page.is_read("total 193")
    page.select("[aria-label='Role of cola']", "ignore")
    page.is_read("total 118")
    page.choose("shops.csv", COUNTS.replace("30", "130"))
    page.is_read("total 218")
    page.fit()
    assert page.run_curl()["result"]["total"] == 218
    page.choose("shops.csv", "a,b,c,d\nx,20,30,40\ny,50,60,70\n")  # Another file of that name.
    page.is_read("total 270")


def test_going_back_to_a_fit_brings_its_name_form_curl_and_downloads(page):
    page.open()
    page.choose("a.csv", COUNTS)
    page.is_read()
    page.type("[name=dimensions]", "1")
    page.fit()
    first = page.shown_id
    page.choose("b.csv", text_of("caith"))
    page.is_read("b.csv")
    assert page.values("[name=dimensions]") == [""]
    assert not page.all("#result")
    page.hold("/overview")
    page.press("#fit")
    eventually(lambda: page.execute_script("return window.held"))
    page.execute_script("history.go(-2)")
    eventually(lambda: page.shown_id == first)
    page.execute_script("release()")
    for step in (lambda: None, page.refresh):
        step()
        page.says("#brief", "3 rows (shop)")
        page.is_read("a.csv")
        assert page.values("[name=dimensions]") == ["1"]
        assert "@a.csv" in page.says("#curl", '"dimensions":1')
    assert "north" in page.download("CSV", "a-result.csv")
    page.type("[name=dimensions]", Keys.BACKSPACE, "2")
    page.one("#edited")
    assert '"dimensions":1' in page.says("#curl", "curl")


def test_the_form_suits_the_file_that_was_chosen_last(page, api):
    page.open()
    before = uploads(api, "karate.csv")
    page.hold("filename=karate")
    page.select("#example", "karate")
    eventually(lambda: page.execute_script("return window.held"))
    page.select("#example", "baseball")
    page.is_read("baseball.csv")
    page.execute_script("release()")
    eventually(lambda: uploads(api, "karate.csv") == before)
    assert page.is_read().startswith("baseball.csv")
    assert page.values("[name=family]") == ["bradley_terry"]
    page.choose("shops.csv", COUNTS)
    page.is_read("shops.csv")
    assert page.values("#example, [name=family], [name=standard_errors]") == ["", "egm", ""]


@pytest.mark.parametrize(
    ("text", "family", "fitted"),
    [
        (SURVEY, "categorical", "20 cases and 4 variables"),
        (PAIRS, "bradley_terry", "4 players: ann has the highest estimate"),
        ("from,to\n" + PAIRS, "network", "4 nodes"),
    ],
    ids=["survey", "matches", "edges"],
)
def test_it_asks_what_doubtful_data_are(page, text, family, fitted):
    page.open()
    page.choose("own.csv", text)
    page.one("#question")
    page.press("#fit:enabled")
    page.says("#family-problem", "what the table holds")
    page.type(f"#question > .kinds [value={family}]", Keys.ENTER)
    page.is_read()
    page.execute_script("location.hash += '&starts=1&penalty=1'")
    page.one("#more[open]")
    assert fitted in page.fit()


def test_roles_are_changed_above_the_columns_and_bring_their_controls(page, api):
    page.open()
    name = f"{uuid.uuid4().hex}.csv"
    page.choose(name, text_of("color_layers").replace("row,column,layer,", "eye,hair,town,"))
    page.says("#doubts", "Set the roles “Row”, “Column” and “Count”")
    assert page.texts("#preview tbody tr:first-child td") == ["Blue", "Fair", "Caithness", "326"]
    for column, role in (("eye", "column"), ("hair", "row")):
        page.select(f"#data:not([aria-busy=true]) [aria-label='Role of {column}']", role)
    page.is_read("5 rows by 4 columns")
    page.select("[aria-label='Role of eye']", "row")
    page.select("[aria-label='Role of hair']", "column")
    page.is_read("4 rows by 5 columns")
    assert page.chosen("#preview") == ["Row", "Column", "Leave out (guessed)", "Count (guessed)"]
    assert not page.all("[name=layer_association]")
    page.select("[name=layer]", "town")
    page.one("[name=layer_association]")
    page.is_read()
    page.one("[name=distribution]")
    assert "4 rows (eye) by 5 columns (hair), in 2 layers" in page.fit()
    page.one("#pictures [value=layers][aria-pressed=true]")
    eventually(lambda: len(uploads(api, name)) == 1)  # The earlier tries are gone.


def test_an_example_is_ranked_with_intervals_and_its_curl_runs(page):
    page.open()
    page.select("#example", "baseball_games")
    page.is_read()
    assert page.values("[name=order_effect], [name=ties]") == [True, ""]
    assert "Milwaukee has the highest estimate" in page.fit()
    assert page.texts("#estimates tbody th")[:2] == ["Milwaukee", "Detroit"]
    assert "95% interval" in page.texts("#estimates thead th")
    assert page.one("#chart").get_attribute("alt").startswith("The abilities in order")
    assert round(page.run_curl()["result"]["details"]["order_effect"], 2) == 0.3


def test_a_comparison_goes_up_to_the_chosen_dimensions_with_the_chosen_errors(page, api):
    table = api.upload("mental_health", filename="minds.csv")["id"]
    page.open(f"tables/{table}", dimensions=2, geometry="inner_product", starts=1)
    page.select("[name=standard_errors]", "asymptotic")
    page.press("#compare:enabled")
    page.one("#comparison")
    members = api.members(page.shown_id)
    assert [own["result"]["model"]["dimensions"] for own in members] == [0, 1, 2]
    assert all(own["result"]["standard_errors"] for own in members)
    assert "EGM" not in page.one("#comparison").text
    page.find_element("link text", "Inner product, 1 dimension").click()
    page.says("#statistics", f"{QUICK_DEVIANCE:.4f}")
    page.is_read("minds.csv")
    assert page.values("[name=dimensions], [name=standard_errors]") == ["1", "asymptotic"]


def test_nothing_is_left_running_unseen(page, api):
    page.open(f"tables/{api.upload('friend', filename='friend.csv')['id']}", **SLOW)
    ActionChains(page).double_click(page.one("#fit:enabled")).perform()
    page.one("#working")
    page.press("#fit:enabled")
    page.press("#cancel")
    page.has_focus("#canceled")
    assert running(api) == []

    page.press("#fit:enabled")
    page.one("#working")
    page.choose("shops.csv", COUNTS)
    page.is_read("shops.csv")
    page.says("#running", "friend.csv")
    assert len(running(api)) == 1
    for width in (DESK[0], PHONE[0]):
        page.resize(width, 300)
        page.execute_script("scrollTo(0, 300)")
        assert page.execute_script("return scrollY") > 200
        assert 0 <= page.box("#running")["top"] < 20
    page.press("#running button")
    page.has_focus("#data > summary")
    assert running(api) == []


def test_behind_a_key_it_carries_on_when_the_service_comes_back(page, cluster):
    """There is no worker, so the fit lasts as long as it is needed."""
    key = "0123456789abcdef"
    page.url = str(cluster.start_api(EGM_API_KEYS=key).base_url).rstrip("/")
    page.open()
    page.type("#key", "mistyped", Keys.ENTER)
    page.says("#key-hint", "not accepted")
    page.type("#key", key, Keys.ENTER)
    page.press("#try")
    page.one("#working")
    cluster.api.kill()
    page.one("#away")
    cluster.start(*EGM, "api", "--port", page.url.rpartition(":")[2], EGM_API_KEYS=key)
    eventually(lambda: not page.all("#away"))
    cluster.client(page.url, key).post(f"/v1/fits/{page.shown_id}/cancel")
    page.one("#canceled")
    page.press("#to-key")
    page.press("#key-forget")
    page.one("#key-dialog[open]:has(#key-forget[hidden])")
    assert page.execute_script("return sessionStorage.length") == 0
    assert not page.all("#canceled")
    page.get("about:blank")


def test_a_search_finds_a_label_or_says_that_there_is_none(page, api):
    table = tables.as_json("caith") | {"rows": ["bleu pâle", "Grønn", "medium", "dark"]}
    page.open(f"fits/{api.submit({'table': table})}")
    page.one("#map text.rows")
    page.type("#map", "+" * 12)
    eventually(lambda: not page.all("#map text.rows"))
    for typed, label in (("PALE", "bleu pâle"), ("gronn", "Grønn")):
        page.type("#search", Keys.CONTROL, "a", Keys.NULL, typed)
        page.says("#found", f"Found: {label}.")
        page.says("#map text.rows", label)
    ActionChains(page).move_to_element(page.one("#map .found")).perform()
    page.says("#tooltip", "Grønn")
    page.type("#search", "x")
    page.says("#found", "No label matches “gronnx”.")


@pytest.mark.parametrize("screen", [DESK, PHONE], ids=["desk", "phone"])
def test_every_control_is_in_reach_of_the_keyboard_and_covered_by_nothing(page, screen):
    page.open()
    page.resize(*screen)
    page.select("#example", "friend")
    page.is_read()
    page.execute_script("""
        window.reached = new Map();
        addEventListener("keyup", () => {
          const own = document.activeElement, box = own.getBoundingClientRect();
          const top = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
          reached.set(own.name || own.id, own.contains(top));
        });
        document.querySelector("#example").focus();
    """)
    names = [own.get_attribute("name") for own in page.all("#model [name]")] + ["fit", "compare"]
    ActionChains(page).send_keys(Keys.TAB * (len(names) + 1)).perform()
    reached = dict(page.execute_script("return [...reached]"))
    assert "standard_errors" in names
    assert [name for name in names if not reached.get(name)] == []
    assert page.execute_script("return document.documentElement.scrollWidth") <= screen[0]


def test_on_a_phone_the_map_comes_into_view_and_takes_a_tap_and_a_pinch(page):
    page.open()
    page.resize(*PHONE)
    page.press("#try")
    page.one("#map text.rows")
    assert 0 <= page.box("#result-title")["top"] < page.box("#map")["top"] < PHONE[1]
    assert page.execute_script("return document.documentElement.scrollWidth") <= PHONE[0]
    page.type("#search", "black")
    page.one("#map .found")
    page.execute_script("document.querySelector('#map').scrollIntoView({block: 'center'})")
    ring, before = page.box("#map .found"), page.box("#map path.rows")["width"]
    page.touch([(ring["left"] + 20, y := ring["top"] + 9)])
    page.says("#tooltip", "black")
    page.touch(*([(190 - gap, y), (190 + gap, y)] for gap in (40, 45, 50, 55)))
    eventually(lambda: page.box("#map path.rows")["width"] > 1.2 * before)


def test_a_refusal_stands_beside_its_control_in_the_pages_words(page):
    page.open()
    page.choose("shops.csv", COUNTS + "Total,1,1,1\n")
    page.says("#doubts", "Set “Totals are” to “dropped” or “kept”.")
    page.select("#settling [name=totals]", "drop")
    page.is_read("3 rows")
    for name, typed, words in (
        ("dimensions", "9", "Set “Dimensions” to 2 or fewer"),
        ("dimensions", "two", "integer"),
    ):
        page.type(f"[name={name}]", Keys.CONTROL, "a", Keys.NULL, typed, Keys.ENTER)
        assert "/model" not in page.says(f"#{name}-problem", words)
    page.select("[name=family]", "bradley_terry")
    page.says(".problem", "“Winner” and “Loser”")
    page.choose("bad.csv", ",a,set `layout` to 'wide'\nx,1,2\ny,3,-4\n")
    page.says("#data .problem", """column "set `layout` to 'wide'" holds '-4'""")


def test_no_refusal_of_a_file_or_a_form_names_an_option(page, api):
    files = [
        ("a,b,c,n\nx,p,u,1\nx,p,v,2\ny,q,u,3\nx,q,u,1\n", {}),
        ("a,b,c\nx,p,u\n", {"row": "a", "winner": "b"}),
        ("a,b\nx,y\ny,x\n", {"family": "bradley_terry", "first": "a"}),
        ("one,two,winner\nx,y,0\ny,x,1\n", {"family": "bradley_terry"}),
        ("site;a;b\nx;2.064;1\ny;3;4\n", {}),
        ("site,lat,a,b\nx,51.5,1,2\ny,48.1,3,4\n", {}),
        (COUNTS, {"sheets_as_layers": True}),
        (COUNTS, {"where": "town=x"}),
        (COUNTS, {"encoding": "nonsense"}),
    ]
    models = [
        {"tied_coordinates": True},
        {"diagonal": "free"},
        {"skew": True},
        {"layer_association": "shared"},
        {"tied_effects": True, "row_effects": False},
        {"family": "quasi_symmetry"},
        {"family": "unidiff"},
        {"family": "rasch", "method": "joint", "discriminations": True},
        {"family": "network", "edges": "binary"},
    ]
    answers = [api.post("/v1/tables", content=text, params=query) for text, query in files]
    answers += [api.post("/v1/fits", json=QUICK_FIT | {"model": own}) for own in models]
    assert {own.status_code for own in answers} == {422}
    page.open()
    explained = page.execute_async_script(
        "import('./static/wording.js').then((m) => arguments[1](arguments[0].map(m.explained)))",
        [own.json() for own in answers],
    )
    for own in explained:
        assert own["names"], own
        plain = re.sub("“.*?”", "", own["text"]).replace("shift_jis", "")
        assert not re.search(r"option|[a-z]_[a-z]|/model|\b(true|false|layout|family)\b", plain)


def test_earlier_work_is_reopened_changed_and_deleted(page, api):
    name = f"{uuid.uuid4().hex}.csv"
    table = api.upload("mental_health", filename=name)
    model = {
        "dimensions": 1,
        "offsets": {"rows": dict.fromkeys("ABCDE", 0) | {"F": 0.5}},
        "main_effect": False,
    }
    options = {"seed": 7, "weighting": "uniform", "confidence": 0.9, "overdispersion": False}
    job = again = api.submit({"table": table, "model": model, "options": options})
    first = api.ended(job)["result"]
    for dimensions, words in ((2, "2 dimensions"), (0, "no map")):
        page.open()
        page.press("#to-work")
        page.press(f"#fits [data-id='{again}'] .button")
        page.has_focus("#model-title")
        page.says("#kept", "offsets")
        assert not page.all("#preview")
        page.type("[name=dimensions]", Keys.BACKSPACE, str(dimensions), Keys.ENTER)
        page.says("#brief", words)
        again = page.shown_id
        result = api.job(again)["result"]
        assert result["model"] == first["model"] | {"dimensions": dimensions}
        assert result["options"] == first["options"]

    for _ in range(50):  # They put the table past the first page of its list.
        api.post("/v1/tables", content=COUNTS)
    page.open("work", find=name)
    page.says(f"#fits [data-id='{again}']", "0 dimensions")
    for kind, own in (("fits", job), ("tables", table["id"])):
        page.press(line := f"[data-id='{own}'] [aria-label^=Delete]")
        page.switch_to.alert.accept()
        eventually(lambda line=line: not page.all(line))
        assert api.get(f"/v1/{kind}/{own}").status_code == 404
    page.press("#fits a")
    page.says("#data", f"{name} has been deleted")
    page.says("#brief", "6 rows (SES)")


def test_the_page_and_the_reference_need_no_network(page, api):
    for path, part in (("/", "#welcome"), ("/docs", ".opblock")):
        page.get(page.url + path)
        page.one(part)
        loaded = page.execute_script("return performance.getEntriesByType('resource')")
        assert all(own["name"].startswith(page.url) for own in loaded)


def test_a_fit_with_time_opens_at_its_history_and_a_search_chooses_the_paths(page, api):
    text = games().to_csv(index=False)
    upload = api.post("/v1/tables", content=text, params=GAMES).json()
    job = api.submit({"table": {"id": upload["id"]}, "model": {"family": "bradley_terry"}})
    page.open(f"fits/{job}")
    page.says("#brief", "Bo has the highest estimate")
    assert page.texts("#pictures [aria-pressed=true]") == ["History"]
    page.type("#search", "zed")
    page.says("#found", "Zed")
    page.one("#chart")
    picture = page.download("Picture (SVG)", "history.svg")
    assert ">Zed<" in picture
    assert ">Ann<" not in picture


def role_of(column):
    return f"[aria-label='Role of {column}']"


def reading_of(page, api):
    page.is_read()
    return api.get(f"/v1/tables/{page.shown_id}").json()["reading"]


def test_counts_are_counts_whatever_was_chosen_before(page):
    pairs = [f"{'abcde'[k % 5]},{'wxyz'[k * k % 7 % 4]}{k % 2}" for k in range(40)]
    text = "\n".join(["eye,hair", *pairs])
    n_columns = len({pair[2:] for pair in pairs})
    for kinds in (["egm"], ["categorical", "egm"], ["two_mode", "rankings", "egm"]):
        page.open()
        page.choose("pairs.csv", text)
        page.one("#question > .kinds [value=two_mode]")
        for kind in kinds:
            page.select("#controls:has(+ * #data:not([aria-busy=true])) [name=family]", kind)
        page.is_read(f"5 rows by {n_columns} columns, total 40")
    page.type("[name=dimensions]", "0")
    page.fit()
    assert page.run_curl()["result"]["total"] == 40


def test_the_order_in_which_roles_and_a_kind_are_given_does_not_matter(page, api):
    text = "judge,town,a,b,c\n" + "".join(
        f"j{k},{'xy'[k % 2]},{','.join(order)}\n"
        for k, order in enumerate(["ABC", "BCA", "CAB", "ACB"])
    )
    steps = [
        (role_of("judge"), "id"),
        (role_of("town"), "ignore"),
        ("[name=family]", "rankings"),
        (role_of("c"), "ranked"),
    ]
    detour = [("[name=family]", "categorical"), (role_of("a"), "group")]
    readings = []
    for order in (steps, [*detour, *steps[2::-1], steps[3], (role_of("a"), "")]):
        page.open()
        page.choose("judges.csv", text)
        page.one("#question > .kinds [value=rankings]")
        for control, value in order:
            page.one("#data:not([aria-busy=true])")
            page.select(control, value)
        readings.append(reading_of(page, api))
        guessed = ["Ranked item (guessed)"] * 2
        assert page.chosen("#preview") == ["Row label", "Leave out", *guessed, "Ranked item"]
    assert readings[0] == readings[1]
    assert readings[0]["layout"] == "rankings"
    assert "3 players" in page.fit()


def test_a_refusal_marks_its_cell_and_offers_only_what_settles_it(visitor):
    page = visitor
    question = "How many times in the last twelve months have you ordered a cup of"
    drinks = [f"{question} {drink}?" for drink in ("tea", "milk", "cola")]
    lines = [f"s{k},{20 + k},{-9 if k == 7 else 30 - k},{15 + k % 3}" for k in range(9)]
    page.open()
    page.choose("orders.csv", "\n".join([",".join(["shop", *drinks]), *lines]))
    assert page.one("#preview mark").text == "-9"
    assert page.texts("#preview th.doubted") == ["How many times i… milk?"]
    assert [own.get_attribute("name") for own in page.all("#data .fields [name]")] == ["missing"]
    assert page.fits_the_screen()
    page.press("#doubts button")
    page.is_read("9 rows by 3 columns")
    assert page.execute_script("return document.activeElement !== document.body")


def test_a_workbook_with_formulas_is_read_sheet_by_sheet(page):
    """LibreOffice saved it. Its first sheet adds up the other two, and has totals."""
    page.open()
    page.type("#file", str(Path(__file__).parents[1] / "data" / "formulas.xlsx"))
    page.is_read("3 rows by 3 columns, total 193")
    assert page.chosen("#preview")[-1] == "Leave out (guessed)"
    assert page.chosen("[name=family]") == ["Counts of rows by columns (guessed)"]
    page.select(role_of("Total"), "counts")
    page.is_read("by 4 columns")
    page.select(role_of("Total"), "")
    page.press("#read-options summary")
    page.is_read("total 193")
    assert page.texts("[name=sheet] option")[1:] == ["Year", "Spring", "Autumn"]
    page.select("[name=sheet]", "Autumn")
    page.is_read("total 85")
    assert "3 rows (shop)" in page.fit()


def test_every_option_has_words_on_the_page(page, api):
    families = api.get("/v1/models").json()["families"]
    names = {name for family in families for name in family["fields"]}
    names |= {*ReadOptions.model_fields, *Options.model_fields}
    page.open()
    labels = page.execute_async_script(
        "import('./static/wording.js').then((module) => arguments[0](module.LABELS))"
    )
    assert names - labels.keys() == set()


def pupils(n_items):
    """Answers from 0 to 2. Those in the north are one standard deviation abler."""
    random = np.random.default_rng(0)
    is_north = np.arange(300) % 2 == 1
    logits = random.normal(1.0 * is_north)[:, None] - np.linspace(-0.5, 1.5, n_items)
    answers = pd.DataFrame(random.binomial(2, 1 / (1 + np.exp(-logits)))).add_prefix("q")
    return answers.assign(
        side=np.where(is_north, "north", "east"),
        weight=random.uniform(0.5, 1.5, 300).round(2),
        income=random.normal(3e6, 1e6, 300).round(),
    )


def test_a_survey_takes_weights_groups_covariates_and_an_order(visitor):
    page = visitor
    page.open()
    page.choose("pupils.csv", pupils(4).to_csv(index=False))
    page.press("#question [value=categorical]")
    page.one("#doubts")
    page.select(role_of("weight"), "case_weight")
    page.one("#data:not([aria-busy=true])")
    page.select(role_of("income"), "covariates")
    page.is_read()
    page.select("[name=group]", "side")
    page.is_read()
    assert page.values("[name=case_weight], [name=covariates]") == ["weight", True]
    page.press("[name=ordered]")
    page.type("[name=dimensions]", "1")
    brief = page.fit()
    for words in (
        "partial credit",
        "weighted (",
        "for group north (95% interval",
        "for income (95% interval",
    ):
        assert words in brief
    assert {"groups", "income", "north less east"} <= {*page.texts("#asked tbody th")}
    slope = page.texts("#asked [aria-label='Estimates: regression'] td")
    assert all(re.search(r"0\.0{6,}[1-9]", figure) for figure in slope)


def test_every_items_curves_can_be_reached_and_a_split_is_asked_for(page, api):
    text = pupils(26).drop(columns=["weight", "income"]).to_csv(index=False)
    query = {"family": "rasch", "group": "side"}
    table = api.post("/v1/tables", content=text, params=query).json()["id"]
    page.open(f"tables/{table}", picture="items", standard_errors="")
    page.select("[name=split]", "groups")
    assert "Andersen's test" in page.fit()
    page.select("#items", "24")
    picture = page.download("Picture (SVG)", "items.svg")
    assert "q25" in picture
    assert "q23" not in picture


def test_matches_are_followed_through_time_forecast_and_named(visitor, api):
    page = visitor
    page.open()
    page.choose("games.csv", games().to_csv(index=False))
    page.is_read()
    assert not page.all("[name=drift], [name=group], [name=case_weight]")
    page.select("[name=time]", "day")
    page.one("[name=drift]")
    page.is_read()
    assert re.search(r"in a year \(95% interval", page.fit())
    fit = page.shown_id
    page.select("[name=first]", "Di")
    page.select("[name=second]", "Bo")
    page.type("[name=when]", "2030-01-01", Keys.ENTER)
    fixture = {"cells": [["Di", "Bo"]], "time": "2030-01-01"}
    [chance] = api.post(f"/v1/fits/{fit}/predict", json=fixture).json()["details"]["win"]
    assert chance < 0.5
    page.says("#chances", f"Di wins: {chance:.1%}")
    # On a phone too, the picture is drawn for its room and not shrunk.
    chart = page.one("#chart")
    eventually(lambda: chart.get_property("naturalWidth"))
    assert chart.get_property("naturalWidth") <= 1.2 * chart.get_property("clientWidth")

    name = uuid.uuid4().hex
    page.press("#naming summary")
    page.type("[name=given]", name, Keys.ENTER)
    page.press(f"#naming a[href='#fits/@{name}']")
    assert api.get(f"/v1/names/{name}").json()["fit"] == fit
    eventually(lambda: page.shown_id == f"@{name}")
    page.press("#naming [aria-label^=Remove]")
    page.switch_to.alert.accept()
    eventually(lambda: api.get(f"/v1/names/{name}").status_code == 404)


def test_a_forecast_asks_for_the_covariates_of_contests_and_not_of_players(page, api):
    """On grass the first player wins 3 in 4, and otherwise half."""
    results = [(0, 1), (0, 0)] * 2 + [(1, 1)] * 3 + [(1, 0)]
    lines = [(a, b, *own) for a in "abc" for b in "abc" if a != b for own in results]
    table = {
        "contests": [[a, b, won] for a, b, _, won in lines],
        "cell_covariates": {"names": ["grass"], "values": [[line[2]] for line in lines]},
        "row_covariates": {"names": ["age"], "labels": [*"abc"], "values": [[20], [25], [35]]},
    }
    page.open(f"fits/{api.submit({'table': table, 'model': {'family': 'bradley_terry'}})}")
    page.says("#chances", "wins: 50.0%")
    assert page.values("#forecast input") == ["0"]
    page.type("[name='with.grass']", Keys.BACKSPACE, "1", Keys.ENTER)
    page.says("#chances", "wins: 75.0%")


def test_a_column_of_years_gives_a_fit_for_each_and_their_summary(visitor):
    page = visitor
    years = {2001: COUNTS, 2002: COUNTS.replace("30", "90"), 2003: "\nnorth,0,0,0\n"}
    lines = [f"{line},{year}" for year, text in years.items() for line in text.splitlines()[1:]]
    page.open()
    page.choose("years.csv", "\n".join(["shop,tea,milk,cola,year", *lines]))
    page.one("#doubts")
    assert page.texts("#doubts button")[3:5] == ["Time: “year”", "A fit for each: “year”"]
    page.press("#doubts button:nth-child(5)")
    page.is_read("in 3 parts")
    page.type("[name=dimensions]", "1")
    page.press("#fit")
    page.says("#batch", "2 of 3 parts were fitted, and 1 could not be")
    assert page.texts("#batch tbody th") == ["2001", "2002", "2003"]
    assert "2003,failed" in page.download("Summary (CSV)", "years-summary.csv")
    assert page.fits_the_screen()
    page.press("#batch tbody tr:nth-child(2) a")
    page.says("#membership", "year: 2002")
    assert not page.all("#kept")
    page.press("#membership a")
    page.one("#batch")


def test_a_pictures_title_colours_and_ellipses_stay_through_a_refit(visitor, api):
    page = visitor
    table = api.upload("caith", filename="caith.csv")["id"]
    page.open(f"tables/{table}", standard_errors="asymptotic")
    page.fit()
    page.one("#map ellipse")
    page.choose("shades.csv", "eye,shade\nblue,pale\nlight,pale\ndark,deep\n", into="#groups")
    page.press("#style")
    page.type("#title", "Eyes & <hair>", Keys.ENTER)
    page.select("#ellipses", "false")
    # A browser's own picker of colours is beyond the driver's reach.
    pick = "arguments[0].value = '#112233'; arguments[0].dispatchEvent(new Event('change'))"
    page.execute_script(pick, page.one("#styling [name=pale]"))
    page.select("[name=standard_errors]", "robust")
    page.fit()
    page.one("#map path.rows[color='#112233']")
    assert page.texts("#plane-title") == ["Eyes & <hair>"]
    assert not page.all("#map ellipse")
    picture = page.download("Picture (SVG)", "caith-map.svg")
    assert "Eyes &amp; &lt;hair&gt;" in picture
    assert "#112233" in picture

    link = page.current_url
    [*_, colours] = re.search(r"groups=(\w+)", link).groups()
    page.press("#to-work")
    page.press(f"#colour-files [data-id='{colours}'] [aria-label^=Delete]")
    page.switch_to.alert.accept()
    eventually(lambda: api.get(f"/v1/tables/{colours}").status_code == 404)
    page.get(link)
    page.one("#no-colours")
    page.one("#map path.rows")


def test_a_map_has_its_covariates_and_a_sought_row_its_ellipse(page, api):
    random = np.random.default_rng(0)
    damp = random.normal(size=120)
    is_clay = np.arange(120) % 2
    logs = 2 + np.outer(damp, [-0.5, 0, 0.5, 0.2]) + np.outer(is_clay, [0.5, -0.5, 0.3, 0])
    sites = pd.DataFrame(random.poisson(np.exp(logs)), columns=[*"abcd"]).rename(
        index="site{}".format
    )
    sites = sites.assign(damp=damp.round(2), soil=np.where(is_clay, "clay", "sand"))
    query = {"covariates": ["damp", "soil"]}
    table = api.post("/v1/tables", content=sites.to_csv(), params=query).json()["id"]
    page.open(f"tables/{table}")
    assert "damp (p = 0.001)" in page.fit()
    page.one("#map .covariates")
    assert len(page.all("#map .centroid")) == 2
    assert "damp" in page.texts("#map text.leading")
    assert not page.all("#map ellipse.rows")
    page.type("#search", "site117")
    page.one("#map ellipse.rows")
