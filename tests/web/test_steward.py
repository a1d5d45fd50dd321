import io

import openpyxl
import polars as pl
import pytest
from lxml import html
from playwright.sync_api import expect

from linkr_dagster.web import large_workbooks

MATCHER_URL = "/matchers/people"
MARKUP = '<img src=x onerror="alert(1)">'
RUNA = ["Runa", "Osk", "1971-08-27", "F", "4 Tarn Road", "Brae", "00912", "runa.osk@example.org", "555-201-0101"]
JOREN = ["Joren", "Maas", "1950-02-07", "M", "9 Fell Lane", "Quill", "41100", "jm@example.net", "555-733-4567"]


@pytest.fixture
def seeded_workspace(workspace, people):
    """Entities {a, b, c} and {x, y}, among others."""
    values_by_key = {"a": RUNA, "b": RUNA, "c": [*RUNA[:5], MARKUP, *RUNA[6:]], "x": JOREN, "y": JOREN}
    rows = pl.DataFrame([[key, *values] for key, values in values_by_key.items()], people.schema, orient="row")
    workspace.run_pipeline(pl.concat([rows, people.head(1200)]))
    return workspace


def get_seeded_groups(workspace):
    return sorted("".join(sorted(group)) for group in workspace.get_groups() if all(len(key) == 1 for key in group))


def parse_page(response, status=200):
    assert response.status_code == status, response.text
    return html.fromstring(response.text)


def read_sheet(response):
    return list(openpyxl.load_workbook(io.BytesIO(response.content)).active.values)


def get_message(response, status=200):
    return parse_page(response, status).xpath("normalize-space(//*[@role='alert'] | //*[@role='status']/span)")


def test_a_viewer_sees_every_page_without_actions_and_markup_stays_text(workspace, seeded_workspace, create_client):
    seeded_workspace.create_steward().decide(("crm:c", "crm:k1", "not-duplicates"))
    viewer, steward = create_client("vera", "view"), create_client("stig", "steward")
    paths_with_markup = [
        "entities?q=runa+osk",
        f"entities/{seeded_workspace.get_entity_id('a')}",
        "review/decided?verdict=parted",
    ]
    for path in [*paths_with_markup, "review", "history", "review/file"]:
        page = parse_page(viewer.get(f"{MATCHER_URL}/{path}"))
        assert not page.xpath("//main//form[@method='post'] | //main//img"), path
        assert path not in paths_with_markup or MARKUP in page.xpath("//mark//text()")
        assert parse_page(steward.get(f"{MATCHER_URL}/{path}")).xpath("//main//form[@method='post']"), path
    assert viewer.post(f"{MATCHER_URL}/actions", data={"action": "ignore", "record": "crm:a"}).status_code == 403


def test_pages_before_the_first_run(client):
    for path in ("entities", "review", "history"):
        assert parse_page(client.get(f"{MATCHER_URL}/{path}")).xpath("//h2/text()") == ["No result yet"]
    assert client.get(f"{MATCHER_URL}/download").status_code == 404


def test_entity_urls_redirect_and_invalid_input_is_reported(seeded_workspace, client):
    ids = sorted({seeded_workspace.get_entity_id("a"), seeded_workspace.get_entity_id("x")})
    assert (
        get_message(client.post(f"{MATCHER_URL}/actions", data={"action": "merge", "record": ids}))
        == "Merged into one entity."
    )
    assert {client.get(f"{MATCHER_URL}/entities/{entity_id}").url.path for entity_id in ids} == {
        f"{MATCHER_URL}/entities/{seeded_workspace.get_entity_id('a')}"
    }
    response = client.post(f"{MATCHER_URL}/actions", data={"action": "merge", "record": "crm:a", "to": " "})
    assert get_message(response, 422) == "Name the entity to merge it with."
    assert client.get(f"{MATCHER_URL}/entities/E9-9").status_code == 404
    assert parse_page(client.get(f"{MATCHER_URL}/entities?q=tarn+osk&page=9")).xpath("//tbody/@id") == [
        seeded_workspace.get_entity_id("a")
    ]
    page = parse_page(client.get(f"{MATCHER_URL}/entities?q=runa&min=high"), 422)
    assert page.xpath("//input[@name='q' or @name='min']/@value") == ["runa", "high"]
    page = parse_page(
        client.post(f"{MATCHER_URL}/actions", data={"action": "move", "record": "crm:a", "to": "crm:nope"}), 422
    )
    assert page.xpath("//input[@name='to']/@value") == ["crm:nope"]
    assert get_message(client.post(f"{MATCHER_URL}/actions", data={"action": "split"}), 422).startswith(
        "Nothing is selected"
    )
    why = parse_page(client.get(f"{MATCHER_URL}/why", params={"left": "crm:a", "right": "crm:k7"}))
    assert "never compared" in why.get_element_by_id("reasons").text_content()
    assert "no record crm:q" in get_message(client.get(f"{MATCHER_URL}/why?left=crm:a&right=crm:q"), 422)
    assert parse_page(client.get(f"{MATCHER_URL}/history?record=crm:x&kind=merge")).xpath("//tbody/tr/th/text()") == [
        "1"
    ]
    assert not parse_page(client.get(f"{MATCHER_URL}/history?record=crm:k7")).xpath("//tbody/tr")


def test_table_settings_are_per_user_and_apply_to_the_export(seeded_workspace, create_client, monkeypatch):
    owner_client, other_client = create_client("vera", "view"), create_client("stig", "view")
    columns = seeded_workspace.head.resolved_config.columns
    titles = [{"first_name": "Given", "postcode": "id"}.get(name, "") for name in columns]
    first, postcode = columns.index("first_name"), columns.index("postcode")
    layout = {"column": columns, "title": titles, "shown": [first, postcode], "bold": first}
    assert "at least one" in get_message(owner_client.post(f"{MATCHER_URL}/table", data=layout | {"shown": []}), 422)
    owner_client.post(f"{MATCHER_URL}/table", data=layout | {"labelled": postcode, "new_line": postcode})
    (cell,) = parse_page(owner_client.get(f"{MATCHER_URL}/entities?q=crm:x")).xpath(
        "//tr[@class='golden']/td[position() > 1]"
    )
    assert [(line.get("class"), line.text_content().split()) for line in cell] == [
        ("strong", ["Joren"]),
        (None, ["id:", "41100"]),
    ]
    assert "last_name" in parse_page(other_client.get(f"{MATCHER_URL}/entities")).xpath("//thead//text()")
    header, *rows = read_sheet(owner_client.get(f"{MATCHER_URL}/export?q=runa+osk"))
    assert header == ("entity_id", "status", "source", "linkr:id", "is_master", "score", "Given", "id")
    assert sorted((row[3], *row[-2:]) for row in rows) == [(key, "Runa", "00912") for key in "abc"]
    golden = seeded_workspace.get_outcome().golden_table.cast(pl.String)
    assert read_sheet(owner_client.get(f"{MATCHER_URL}/download")) == [tuple(golden.columns), *golden.rows()]
    monkeypatch.setattr(large_workbooks, "CELLS_IN_PROCESS", 0)
    assert (
        read_sheet(owner_client.get(f"{MATCHER_URL}/download?table=clusters"))[1:]
        == seeded_workspace.get_clusters().cast(pl.String).rows()
    )


def test_the_queue_is_decided_in_a_workbook(seeded_workspace, client):
    def upload_decisions(verdict):
        for row in list(workbook.active.rows)[1:]:
            row[7].value = verdict
        workbook.save(content := io.BytesIO())
        return client.post(f"{MATCHER_URL}/review/file", files={"file": ("<b>mine.xlsx", content.getvalue())})

    assert parse_page(client.get(f"{MATCHER_URL}/review")).xpath("//@data-light") == ["red"]
    workbook = openpyxl.load_workbook(io.BytesIO(client.get(f"{MATCHER_URL}/download?table=review").content))
    assert get_message(upload_decisions("perhaps"), 422).startswith("<b>mine.xlsx, line 2")
    assert parse_page(upload_decisions("not duplicates")).xpath("//@data-light") == ["green"]
    assert "contradicts" in get_message(upload_decisions("keep left"), 409)
    assert "xlsx" in get_message(
        client.post(f"{MATCHER_URL}/review/file", files={"file": ("a.xlsx", b"no workbook")}), 422
    )


def test_a_large_entity_is_paged(workspace, people, client):
    duplicates = pl.DataFrame([[f"c{number:03}", *RUNA] for number in range(95)], people.schema, orient="row")
    workspace.run_pipeline(pl.concat([duplicates, people.head(300)]))
    address = f"{MATCHER_URL}/entities/{workspace.get_entity_id('c000')}"
    pages = [parse_page(client.get(address, params={"page": number})) for number in (1, 10)]
    assert [len(page.xpath("//input[@type='checkbox']")) for page in pages] == [10, 5]
    assert all(page.xpath("//tbody[@id='reasons']//span[@class='weight']") for page in pages)
    assert "85 more records" in parse_page(client.get(f"{MATCHER_URL}/entities?q=runa+osk")).text_content()


def click_button(tab, name, *records):
    for record in records:
        tab.get_by_label(f"crm:{record}", exact=True).check()
    with tab.expect_navigation():
        tab.get_by_role("button", name=name).first.click()


def press_key(tab, letter):
    with tab.expect_navigation():
        tab.keyboard.press(letter)


def test_each_action_survives_the_next_run(seeded_workspace, tab):
    def rerun_and_open_entity(record):
        seeded_workspace.run_pipeline(full=True)
        tab.open(f"{MATCHER_URL}/entities/{seeded_workspace.get_entity_id(record)}")
        return seeded_workspace.create_steward().entity(f"crm:{record}")

    rerun_and_open_entity("a")
    tab.get_by_label("Other entity").fill("crm:x")
    click_button(tab, "Move there", "c")
    click_button(tab, "Make master", "b")
    tab.get_by_label("Change city").click()
    tab.get_by_label("Golden value of city").fill("=Quillon")
    click_button(tab, "Save")
    press_key(tab, "y")
    stored_entity = rerun_and_open_entity("a")
    assert get_seeded_groups(seeded_workspace) == ["ab", "cxy"]
    assert (stored_entity.members[0].id, stored_entity.golden["city"], stored_entity.status) == (
        "b",
        "=Quillon",
        "confirmed",
    )
    expect(tab.locator("#values")).to_contain_text("Set by a steward")

    click_button(tab, "Unconfirm")
    click_button(tab, "Split off", "a")
    tab.open(f"{MATCHER_URL}/entities/{seeded_workspace.get_entity_id('x')}")
    click_button(tab, "Resolve as distinct", "c", "y")
    expect(tab.get_by_role("alert")).to_contain_text("contradicts")
    click_button(tab, "Replace the earlier decision")
    assert (rerun_and_open_entity("b").status, get_seeded_groups(seeded_workspace)) == (None, ["a", "b", "c", "xy"])
    click_button(tab, "Ignore")
    assert rerun_and_open_entity("b").status == "ignored"

    tab.open(f"{MATCHER_URL}/entities?q=runa+osk")
    tab.keyboard.press("c")
    expect(tab.locator(".member:visible")).to_have_count(0)
    tab.keyboard.press("e")
    expect(tab.locator(".member:visible")).to_have_count(3)
    for record in "ab":
        tab.get_by_label(f"Select {seeded_workspace.get_entity_id(record)}", exact=True).check()
    press_key(tab, "m")
    click_button(tab, "Replace the earlier decision")
    tab.on("dialog", lambda dialog: dialog.accept())
    click_button(tab, "Ignore all")
    assert [seeded_workspace.create_steward().entity(f"crm:{record}").status for record in "acx"] == [
        "ignored",
        "confirmed",
        "confirmed",
    ]
    press_key(tab, "z")
    click_button(tab, "Resolve all")
    assert (rerun_and_open_entity("a").status, get_seeded_groups(seeded_workspace)) == ("confirmed", ["ab", "c", "xy"])


def test_reviewing_by_keyboard_with_reversal_reset_and_undo(seeded_workspace, tab):
    def get_displayed_pair():
        return tab.locator("#pair thead bdi").all_inner_texts()

    def get_masters(records):
        return [seeded_workspace.create_steward().entity(record).members[0].reference for record in records]

    tab.open(f"{MATCHER_URL}/review")
    skipped = get_displayed_pair()
    press_key(tab, "s")
    assert get_displayed_pair() != skipped
    press_key(tab, "p")
    press_key(tab, "r")
    separated = get_displayed_pair()
    press_key(tab, "x")
    seeded_workspace.run_pipeline(full=True)
    assert get_masters(skipped) == [skipped[1]] * 2
    assert len(set(get_masters(separated))) == 2

    tab.open(f"{MATCHER_URL}/review/decided?verdict=parted")
    click_button(tab, "Merge, keep first")
    assert get_masters(separated) == [separated[0]] * 2
    tab.open(f"{MATCHER_URL}/review/decided")
    click_button(tab, "Reset")
    tab.open(f"{MATCHER_URL}/history")
    click_button(tab, "Undo action 1")
    expect(tab.locator("#trail")).to_contain_text("Undone by action 5")
    seeded_workspace.run_pipeline(full=True)
    tab.open(f"{MATCHER_URL}/review")
    assert (get_displayed_pair(), tab.locator("#light").get_attribute("data-light")) == (skipped, "red")


def test_concurrent_edit_is_rejected_without_overwriting(seeded_workspace, tab):
    tab.open(f"{MATCHER_URL}/entities/{seeded_workspace.get_entity_id('a')}")
    seeded_workspace.create_steward().override("crm:a", "city", "Theirs")
    tab.get_by_label("Change city").click()
    tab.get_by_label("Golden value of city").fill("Mine")
    click_button(tab, "Save")
    expect(tab.get_by_role("alert")).to_contain_text("runa overrode city")
    expect(tab.locator("main")).to_contain_text("You typed Mine")
    tab.get_by_role("link", name="Look again").click()
    expect(tab.locator("#values")).to_contain_text("Theirs")
    assert len(seeded_workspace.create_steward().history()) == 1


def test_the_reasons_of_a_matcher_with_rules_name_the_rule(seeded_workspace, client):
    seeded_workspace.write_matcher(sources=["crm"], rules=[{"name": "same mail", "fields": [{"field": "email"}]}])
    seeded_workspace.run_pipeline()
    for path in (
        f"entities/{seeded_workspace.get_entity_id('a')}",
        "why?left=crm:a&right=crm:b",
        "why?left=crm:a&right=crm:x",
    ):
        assert (
            "same mail" in parse_page(client.get(f"{MATCHER_URL}/{path}")).get_element_by_id("reasons").text_content()
        )
