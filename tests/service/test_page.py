"""The page, in Chromium."""

import re
import uuid

import pytest
from selenium.webdriver import ActionChains, Keys

from tests import tables
from tests.harness import EGM, QUICK_DEVIANCE, QUICK_FIT, eventually
from tests.service.browser import CHROMIUM, DESK, DRIVER, PHONE, Page
from tests.service.test_history import GAMES, games

pytestmark = pytest.mark.skipif(not (CHROMIUM and DRIVER), reason="Needs chromium and chromedriver")

SLOW = {"geometry": "distance", "dimensions": 3, "starts": 1000}
COUNTS = "shop,tea,milk,cola\nnorth,30,10,12\nsouth,11,40,13\nwest,12,15,50\n"
SURVEY = "who,q1,q2,q3,age\n" + "".join(
    f"p{k},{k % 5 + 1},{k % 3 + 1},{k % 4 + 1},{30 + k % 2}\n" for k in range(20)
)
PAIRS = "ann,bo\nbo,cy\ncy,ann\nann,cy\nbo,ann\nann,di\ndi,bo\ncy,di\nann,bo\n"


def text_of(name):
    return (tables.TABLES / f"{name}.csv").read_text()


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


def running(api):
    listed = api.get("/v1/fits", params={"status": ["queued", "running"]}).json()["items"]
    return [job["id"] for job in listed]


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
        (PAIRS, "bradley_terry", "4 players: as estimated, ann ranks first"),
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
    page.says("#roles-problem", "Set the roles “Row”, “Column” and “Count”")
    assert page.texts("#preview tbody tr:first-child td") == ["Blue", "Fair", "Caithness", "326"]
    for column, role in (("eye", "column"), ("hair", "row")):
        page.select(f"#data:not([aria-busy=true]) [aria-label='Role of {column}']", role)
    page.is_read("5 rows by 4 columns")
    page.select("[aria-label='Role of eye']", "row")
    page.is_read("4 rows by 5 columns")
    assert page.values("#preview select") == ["row", "column", "ignore", "count"]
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
    page.find_element("partial link text", "1 dimension").click()
    page.says("#statistics", f"{QUICK_DEVIANCE:.4f}")
    page.is_read("minds.csv")
    assert page.values("[name=dimensions], [name=standard_errors]") == ["1", "asymptotic"]


def test_nothing_is_left_running_unseen(page, api):
    page.open(f"tables/{api.upload('friend', filename='friend.csv')['id']}", **SLOW)
    ActionChains(page).double_click(page.one("#fit:enabled")).perform()
    page.one("#working")
    page.press("#fit:enabled")
    page.press("#cancel")
    page.one("#canceled")
    assert running(api) == []

    page.press("#fit:enabled")
    page.one("#working")
    page.choose("shops.csv", COUNTS)
    page.is_read("shops.csv")
    page.says("#running", "friend.csv")
    assert len(running(api)) == 1
    page.press("#running button")
    eventually(lambda: not page.all("#running"))
    assert running(api) == []


def test_behind_a_key_it_carries_on_when_the_service_comes_back(page, cluster):
    """There is no worker, so the fit lasts as long as it is needed."""
    key = "0123456789abcdef"
    page.url = str(cluster.start_api(EGM_API_KEYS=key).base_url).rstrip("/")
    page.open()
    page.type("#key", key, Keys.ENTER)
    page.press("#try")
    page.one("#working")
    cluster.api.kill()
    page.one("#away")
    cluster.start(*EGM, "api", "--port", page.url.rpartition(":")[2], EGM_API_KEYS=key)
    eventually(lambda: not page.all("#away"))
    cluster.client(page.url, key).post(f"/v1/fits/{page.shown_id}/cancel")
    page.one("#canceled")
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
    assert page.one("#totals-problem").text.endswith("Set “Totals are” to “dropped” or “kept”.")
    page.select("[name=totals][aria-invalid]", "drop")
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
    page.says("#data .problem", """row 'y', column "set `layout` to 'wide'" holds -4""")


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
    job = api.submit({"table": table, "model": {"dimensions": 1}, "options": {"seed": 7}})
    page.open()
    page.press("#to-work")
    page.type("#earlier input", name[:12])
    page.says(f"#fits [data-id='{job}']", name)
    page.press("#fits .button")
    page.says("#brief", "1 dimension")
    page.type("[name=dimensions]", Keys.BACKSPACE, "0", Keys.ENTER)
    page.says("#brief", "no map")
    again = page.shown_id
    assert api.job(again)["result"]["options"]["seed"] == 7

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
