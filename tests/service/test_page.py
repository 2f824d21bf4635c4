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


def reactions(demo, user):
    """The user's latest events, oldest first."""
    return [(one["event"], one["item"]) for one in reversed(ok(demo.get(f"/v1/users/{user}"))["events"])]


def new_visitor(page):
    before = page.input_value("#user")
    page.click("#visit")
    expect(page.locator("#user")).not_to_have_value(before)
    return page.input_value("#user")


def like_by_name(page, title):
    page.fill("#search", title)
    page.keyboard.press("Enter")


def test_show_more_continues_both_feeds(page, demo):
    first = shown(page)
    for count in (20, 30):
        page.click("#more")
        expect(page.locator("#plain li")).to_have_count(count)
        expect(page.locator("#dialled li").nth(count - 10)).to_be_focused()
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


def test_quick_reactions_all_count_and_are_undone_in_order(page, demo):
    switch(page, 23)
    first, second, *_ = shown(page)
    for item, event in ((first, "like"), (second, "dismiss")):
        page.dispatch_event(f"#dialled [data-item='{item}'] [data-event={event}]", "click")
    third = shown(page)[0]
    page.click("#dialled [data-event=like]")
    fourth = shown(page)[0]
    page.click("#dialled [data-event=like]")  # the same place, as soon as it has another item
    settle(page)
    assert reactions(demo, 23) == [("like", first), ("dismiss", second), ("like", third), ("like", fourth)]
    page.click("#dialled [data-event=like]")
    for _ in range(3):
        page.keyboard.press("Control+z")
    settle(page)
    assert reactions(demo, 23) == [("like", first), ("dismiss", second)]


def test_escape_closes_the_matches_and_enter_takes_nothing_unasked(page, demo):
    visitor = new_visitor(page)
    for text in ("the", ""):
        page.fill("#search", text)
        page.click("#search")
        expect(page.locator("#matches [role=option]")).to_have_count(8)
        if text:
            page.keyboard.press("Escape")
        page.keyboard.press("Enter")
        expect(page.locator("#matches")).to_be_visible(visible=not text)
        assert page.input_value("#search") == text
    page.keyboard.press("Escape")
    expect(page.locator("#matches")).to_be_hidden()
    settle(page)
    assert not reactions(demo, visitor)


def test_an_item_that_is_liked_twice_is_marked_and_undone_once(page, demo):
    visitor, title = new_visitor(page), ok(demo.get("/v1/search"))["items"][0]["title"]
    like_by_name(page, title)
    settle(page)
    page.fill("#search", title)
    expect(page.locator("#matches li").first.locator(".badge")).to_have_text("liked")
    page.keyboard.press("Enter")
    expect(page.locator("#done")).to_contain_text(f"Already liked {title}")
    page.click("#undo")
    expect(page.locator("#taste")).to_contain_text("Nothing is known yet")
    assert not reactions(demo, visitor)


def test_a_hung_service_is_reported_and_nothing_typed_meanwhile_is_lost(page, demo):
    visitor, rows = new_visitor(page), ok(demo.get("/v1/search?n=3"))["items"]
    page.evaluate("window.usual = AbortSignal.timeout, void (AbortSignal.timeout = () => usual(1000))")
    page.route("**/v1/**", lambda route: None)
    for title in (rows[0]["title"], "qqqq", rows[1]["title"], rows[2]["title"]):
        like_by_name(page, title)
    expect(page.locator("#problem")).to_contain_text(re.compile("Could not like.*no answer came"))
    page.evaluate("void (AbortSignal.timeout = usual)")
    page.unroute_all(behavior="ignoreErrors")
    page.click("#retry")
    expect(page.locator("#events li")).to_have_count(3)
    assert reactions(demo, visitor) == [("like", row["item"]) for row in rows]
    assert page.inner_text("#problem p") == "Could not like “qqqq”: nothing matches it."


def test_a_change_that_is_given_up_is_not_sent_with_the_next(page, demo):
    switch(page, 24)
    first, second, *_ = shown(page)
    page.route("**/v1/events", lambda route: route.fulfill(status=502))
    page.press("#dialled [data-event=like]", "Enter")
    expect(page.locator("#retry")).to_be_focused()
    page.press("#give-up", "Enter")
    expect(page.locator("#dialled :focus")).to_have_count(1)
    page.unroute_all()
    assert shown(page)[0] == first and not page.locator("[aria-pressed=true]").count()
    page.click(f"#dialled [data-item='{second}'] [data-event=like]")
    settle(page)
    assert reactions(demo, 24) == [("like", second)]


def test_earlier_visitors_are_kept(page, demo):
    visitors = []
    for row in ok(demo.get("/v1/search?n=3"))["items"]:
        visitors.append(new_visitor(page))
        like_by_name(page, row["title"])
    for place in (1, 0, 2):
        page.click("#return")
        expect(page.locator("#user")).to_have_value(visitors[place])
        expect(page.locator("#liked li")).to_have_count(1)


def test_a_save_keeps_what_the_page_does_not_set_and_can_be_cleared(page, demo):
    ok(demo.put("/v1/users/25/dials", json={"reach_method": "popularity"}))
    switch(page, 25)
    settle(page)
    page.fill("#reach", "0.4")
    found = []
    for button, said in (("#save", "Saved"), ("#clear", "Cleared"), ("#undo", "Undone")):
        page.click(button)
        expect(page.locator("#done")).to_contain_text(said)
        found.append(ok(demo.get("/v1/users/25"))["saved"])
    assert found[0].items() >= {"reach": 0.4, "reach_method": "popularity"}.items()
    assert found[1:] == [None, found[0]]


@pytest.mark.parametrize("width", [390, 844, 1280])
def test_a_long_reason_is_shown_whole(page, width):
    page.set_viewport_size({"width": width, "height": 700})
    reason = page.locator("#dialled .reason").first
    reason.evaluate("node => node.append(' and a very long title'.repeat(6))")
    text, row = reason.bounding_box(), page.locator("#dialled li").first.bounding_box()
    assert text["x"] + text["width"] <= row["x"] + row["width"] <= width
    assert text["y"] + text["height"] <= row["y"] + row["height"]
    assert reason.evaluate("node => node.scrollWidth <= node.clientWidth")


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
