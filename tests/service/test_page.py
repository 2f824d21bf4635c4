"""The page, in Chromium."""

import re
import sqlite3
from contextlib import closing

import pytest
from support.browser import browser_page
from support.serving import as_process, gauges, listed, ok, post, until

import broaden

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)

MARKUP = '<img src=x onerror="document.title=1">'


@pytest.fixture(scope="module")
def demo():
    with as_process("demo", "--serve") as client:
        yield client


@pytest.fixture(scope="module")
def browser():
    with browser_page(1360, 900) as page:
        yield page


@pytest.fixture
def page(browser, demo):
    browser.set_viewport_size({"width": 1360, "height": 900})
    browser.errors.clear()
    browser.requested.clear()
    browser.goto(str(demo.base_url))
    settle(browser)
    yield browser
    browser.unroute_all()
    browser.evaluate("sessionStorage.clear(), localStorage.clear()")
    assert not [error for error in browser.errors if "status of 50" not in error]


def settle(page):
    expect(page.locator("#lists")).to_have_attribute("aria-busy", "false")


def shown(page, which="dialled", mark="li"):
    settle(page)
    rows = page.locator(f"#{which} {mark}")
    return [int(item) for item in rows.evaluate_all("rows => rows.map(r => r.dataset.item)")]


def served(page, demo, **dials):
    """The service's list for the user and the sliders on screen."""
    settle(page)
    sliders = {name: page.input_value(f"#{name}") for name in ("variety", "reach")}
    return listed(demo, page.input_value("#user"), n=10, log=False, **sliders | dials)


def switch(page, user):
    page.fill("#user", str(user))
    page.keyboard.press("Enter")


def test_show_more_continues_both_feeds(page, demo):
    first = shown(page)
    for count in (20, 30):
        page.click("#more")
        expect(page.locator("#plain li")).to_have_count(count)
    second = served(page, demo, after=first)
    assert shown(page) == first + second + served(page, demo, after=first + second)
    assert shown(page, "plain") == listed(
        demo, page.input_value("#user"), n=30, variety=0, reach=0, log=False
    )
    page.locator("#variety").fill("0")
    page.locator("#reach").fill("0")
    expect(page.locator("#setting")).to_contain_text(re.compile("^0 new"))
    assert shown(page) == shown(page, "plain") and len(shown(page)) == 30


def test_the_first_screen_shows_what_each_dial_does(page, demo):
    page.set_viewport_size({"width": 1366, "height": 768})
    plain = shown(page, "plain")
    assert plain == served(page, demo, variety=0, reach=0) and shown(page) == served(page, demo)
    for dial, other in (("variety", "reach"), ("reach", "variety")):
        brought = set(served(page, demo, **{other: 0})) - set(plain)
        marked = set(shown(page, mark=f".new.{dial}"))
        assert len(marked) >= 2 and not marked & set(
            served(page, demo, **{dial: 0}) if dial == "variety" else plain
        )
        assert len(brought) >= 2
        assert f"swaps {len(brought)} of 10" in page.inner_text(f"#{dial}-effect")
    expect(page.locator("#dialled li").last).to_be_in_viewport()
    groups = [
        {
            group
            for text in page.locator(f"#{one} .groups").all_inner_texts()
            for group in text.split(" · ")[0].split(", ")
        }
        for one in ("dialled", "plain")
    ]
    assert {text[2:] for text in page.locator("#bars .added .label").all_inner_texts()} == groups[0] - groups[
        1
    ]
    assert "forgets" in page.inner_text("#about")
    assert all(re.fullmatch(r".+ \(\S+\)", text) for text in page.locator("#method option").all_inner_texts())
    assert all(url.startswith(str(demo.base_url)) for url in page.requested)


def test_the_opening_setting_moves_most_lists(demo):
    example = ok(demo.get("/v1/example"))
    users = [user for user in range(2, 1500, 25) if str(user) not in example["users"]]
    plain = [set(listed(demo, user, n=10, log=False)) for user in users]
    for dial in ("variety", "reach"):
        turned = [set(listed(demo, user, n=10, log=False, **{dial: example[dial]})) for user in users]
        assert sum(one != other for one, other in zip(plain, turned, strict=True)) > 0.8 * len(users)


def test_arrow_keys_log_only_the_list_that_they_rest_on(page, demo):
    page.requested.clear()
    page.focus("#variety")
    for key in ("End", "Tab", "Home", "PageUp", *["ArrowRight"] * 5):
        page.keyboard.press(key)
    with page.expect_response("**/*log=true*"):
        assert shown(page) == served(page, demo, variety=1, reach=0.15)
    assert sum("log=true" in url for url in page.requested) == 1


def test_a_late_reply_is_never_shown(page, demo):
    held = []
    page.route("**/v1/recommendations*variety=0.9&*", lambda route: held.append(route))
    with page.expect_request("**/v1/recommendations*variety=0.9&*"):
        page.fill("#variety", "0.9")
    box = page.locator("#variety").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.8, box["y"] + 15)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.1, box["y"] + 15, steps=30)
    page.mouse.up()
    expected = served(page, demo)
    assert shown(page) == expected != served(page, demo, variety=0.9) and held
    for route in held:
        route.continue_()
    page.wait_for_timeout(300)
    assert shown(page) == expected


def test_a_visitor_searches_reacts_and_undoes_in_another_tab(page, demo):
    page.click("#visit")
    expect(page.locator("#plain .reason").first).to_have_text("Popular with others")
    second = ok(demo.get("/v1/search?q=the"))["items"][1]
    page.keyboard.type("the")
    expect(page.locator("#matches li").nth(1)).to_have_text(second["title"])
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("#plain .reason").first).to_have_text(f"Because you liked {second['title']}")
    before, visitor = shown(page), page.input_value("#user")
    for event in ("like", "dismiss"):
        first = shown(page)[0]
        page.press(f"#dialled [data-event={event}]", "Enter")
        assert first not in shown(page) + shown(page, "plain")
        expect(page.locator(f"#dialled [data-event={event}]").first).to_be_focused()
    page.keyboard.press("Control+z")
    expect(page.locator("#events li")).to_have_count(2)
    with page.context.new_page() as tab:
        tab.goto(page.url)
        expect(tab.locator("#user")).to_have_value(visitor)
        tab.click("#events button")
        expect(tab.locator("#events li")).to_have_count(1)
        assert shown(tab) == before
        tab.click("#shuffle")
        tab.click("#return")
        expect(tab.locator("#user")).to_have_value(visitor)


def test_a_visitor_starts_with_gentle_dials_until_they_are_moved(page):
    page.click("#visit")
    expect(page.locator("#plain .reason").first).to_have_text("Popular with others")
    assert [page.input_value(dial) for dial in ("#variety", "#reach")] == ["0.3", "0.3"]
    page.fill("#reach", "0.9")
    page.click("#shuffle")
    expect(page.locator("#plain .reason").first).to_contain_text("Because you liked")
    expect(page.locator("#reach")).to_have_value("0.9")


def test_a_slow_double_click_likes_one_item(page, demo):
    switch(page, 20)
    settle(page)
    page.click("#dialled [data-event=like]")
    page.wait_for_timeout(600)
    page.mouse.down()
    page.mouse.up()
    settle(page)
    assert len(ok(demo.get("/v1/users/20"))["events"]) == 1


def test_the_plain_list_follows_events_from_elsewhere(page, demo):
    switch(page, 21)
    post(demo, {"user": 21, "item": (first := shown(page, "plain")[0]), "event": "dismiss"})
    page.fill("#variety", "0.2")
    assert first not in shown(page, "plain")


def test_a_saved_setting_comes_and_goes_with_its_user(page, demo):
    opening, users = page.input_value("#reach"), ok(demo.get("/v1/example"))["users"]
    ok(demo.put(f"/v1/users/{users[1]}/dials", json={"reach": 0.91}))
    page.evaluate("void (Math.random = () => 0)")
    for user, reach in ((users[1], "0.91"), (users[0], opening)):
        page.click("#shuffle")
        expect(page.locator("#user")).to_have_value(user)
        assert page.input_value("#reach") == reach and shown(page) == served(page, demo)
    switch(page, 22)
    settle(page)
    page.fill("#reach", "0.63")
    page.click("#save")
    expect(page.locator("#served")).to_contain_text("reach 0.63: their saved setting")
    page.reload()
    expect(page.locator("#reach-value")).to_have_text("0.63")


def test_a_mistyped_user_and_a_failed_switch(page):
    switch(page, "7o")
    expect(page.locator("#taste")).to_contain_text("There is no user “7o”")
    switch(page, 70)
    before = shown(page), page.inner_text("#history")
    page.route("**/v1/recommendations*", lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"))
    switch(page, 71)
    expect(page.locator("#problem")).to_contain_text("Could not show user 71")
    assert page.input_value("#user") == "70" and (shown(page), page.inner_text("#history")) == before
    page.unroute_all()
    page.click("#retry")
    expect(page.locator("#user")).to_have_value("71")
    expect(page.locator("#problem")).to_be_hidden()


@pytest.mark.parametrize(("width", "text"), [(340, 100), (340, 200), (1280, 200)])
def test_phones_and_large_text(page, demo, width, text):
    page.set_viewport_size({"width": width, "height": 700})
    page.evaluate(f"document.documentElement.style.fontSize = '{text}%'")
    switch(page, 77)
    assert shown(page) == served(page, demo)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    for dial in ("variety", "reach"):
        expect(page.locator(f"#{dial}-hint")).to_be_visible()
    if text == 100:
        page.locator("#dialled li").last.scroll_into_view_if_needed()
        expect(page.locator("#variety")).to_be_in_viewport()


def test_the_api_docs_work_offline_and_accept_their_example_event(page, demo):
    page.click("text=API")
    page.click("#operations-default-events button")
    page.click("text=Try it out")
    with page.expect_response("**/v1/events") as tried:
        page.click("text=Execute")
    assert tried.value.json()["accepted"] == 1
    assert all(url.startswith((str(demo.base_url), "data:")) for url in page.requested)
    page.goto(str(demo.base_url))


def test_the_key_markup_long_ids_and_a_failing_store(browser, tmp_path):
    big, key = 2**60, "sésame-鍵"
    rows = [{"user": user, "item": big + (user + k) % 8} for user in range(20) for k in range(3)]
    items = [{"item": big + k, "title": MARKUP, "genres": MARKUP} for k in range(8)]
    broaden.fit(rows, items=items).save(tmp_path / "model")
    browser.set_viewport_size({"width": 340, "height": 500})
    with as_process("serve", tmp_path / "model", BROADEN_API_KEY=key) as client:
        client.headers = {b"x-api-key": key.encode()}
        browser.goto(str(client.base_url))
        browser.fill("#key", "ключ")
        browser.keyboard.press("Enter")
        expect(browser.locator("#problem")).to_contain_text("That is not the key.")
        browser.fill("#key", key)
        browser.keyboard.press("Enter")
        first = shown(browser)
        assert first == served(browser, client) and min(first) >= big
        assert browser.inner_text("#dialled .title") == MARKUP
        with closing(sqlite3.connect(tmp_path / "model.events.db", isolation_level=None)) as store:
            store.execute("ALTER TABLE broaden_events RENAME TO gone")
            browser.locator("#dialled [data-event=dismiss]").last.click()
            expect(browser.locator("#problem")).to_contain_text("Could not dismiss")
            expect(browser.locator("#problem")).to_be_in_viewport(ratio=1)
            assert shown(browser) == first and "store is down" in browser.inner_text("#problem")
            store.execute("ALTER TABLE gone RENAME TO broaden_events")
        browser.click("#retry")
        assert first[-1] not in shown(browser) and not browser.locator("main img, #toasts img").count()
        until(lambda: gauges(client)["events_total"] == 1)
