"""Exports as real systems lay them out: the values settle each column's role, and doubt is said."""

import json
import logging
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.data_views import entries, read, saved

import broaden
from broaden import InputError

ROWS = 300


@pytest.fixture
def quiet(caplog):
    yield
    assert [r.getMessage() for r in caplog.get_records("call") if r.levelno >= logging.WARNING] == []


def log(user="user_id", item="item_id", seed=0):
    """Distinct pairs of 40 users and 25 items, and a generator for further columns."""
    rng = np.random.default_rng(seed)
    pairs = rng.choice(40 * 25, ROWS, replace=False)
    return pd.DataFrame({user: [f"u{n // 25}" for n in pairs], item: [f"p{n % 25}" for n in pairs]}), rng


def for_each(column, values):
    return np.asarray(values)[column.str[1:].astype(int) % len(values)]


def days(numbers):
    return (pd.Timestamp("2023-01-01") + pd.to_timedelta(numbers, "D")).strftime("%Y-%m-%d")


def orders_of(frame):
    """The same table with its columns in other orders."""
    rng = np.random.default_rng(1)
    return [frame, frame.iloc[:, ::-1], frame.iloc[:, rng.permutation(frame.shape[1])]]


def ids_in(source):
    columns = read(source).columns
    return columns["user"], columns["item"]


def liked(source, **options):
    return {pair for pair, weight in entries(read(source, **options)).items() if weight > 0}


def pairs_in(frame):
    return set(zip(frame.iloc[:, 0], frame.iloc[:, 1], strict=True))


def spares(rng, users, items):
    return {
        "country": for_each(users, ["DE", "FR", "NL", "PL", "SE"]),
        "weekday": rng.integers(1, 8, ROWS),
        "verified": rng.random(ROWS) < 0.7,
        "channel": rng.choice(["web", "app", "phone"], ROWS),
        "colour": for_each(items, [f"shade {n}" for n in range(9)]),
        "helpful": np.minimum(rng.geometric(0.6, ROWS) - 1, 5),
        "nights": np.minimum(rng.geometric(0.5, ROWS), 5),
        "reference": [f"R{n:04}" for n in range(ROWS)],
        "total": rng.integers(100, 9000, ROWS) / 100,
    }


@pytest.mark.parametrize(
    ("user", "item"),
    [
        ("student_id", "course_id"),
        ("Member_number", "itemDescription"),
        ("id_cliente", "id_producto"),
        ("Kundennummer", "Artikelnummer"),
        ("user_id", "activity_id"),
        ("user_id", "Gericht"),
        ("swimmer", "product_id"),
        ("kupujący", "sku"),
        ("用户ID", "商品ID"),
        ("session", "trail_id"),
        ("climber_id", "title"),
    ],
)
def test_the_only_column_that_can_be_the_user_or_the_item_is(user, item, quiet):
    frame, rng = log(user, item)
    for table in orders_of(frame.assign(**spares(rng, frame[user], frame[item]))):
        assert ids_in(table) == (user, item)
        assert liked(table) == pairs_in(frame)
    assert ids_in({item: ["a", "a", "b"], user: ["x", "y", "y"]}) == (user, item)


def test_two_columns_that_could_swap_are_refused_unless_one_is_described():
    frame, _ = log("climber", "route")
    with pytest.raises(InputError, match=r"user could be 'climber' or 'route'.*--user-column"):
        read(frame)
    for table in orders_of(frame.assign(price=for_each(frame.route, [3.5, 4.25, 8, 9]))):
        assert ids_in(table) == ("climber", "route")


def test_two_columns_that_could_be_the_item_are_refused():
    frame, rng = log(item="trail_id")
    with pytest.raises(InputError, match=r"item could be 'trail_id' or 'title'.*--item-column"):
        read(frame.assign(title=[f"Note {n}" for n in rng.integers(0, 30, ROWS)]))


@pytest.mark.parametrize(
    "table",
    [
        {"sku": list("abcdef"), "colour": ["red", "blue"] * 3},
        {"item": list("abcd"), "title": list("WXYZ"), "maker": list("wxyz")},
        {"user_id": list("abcdef"), "remark": list("uvwxyz")},
        {"user_id": list("aabbcc"), "country": ["DE", "DE", "FR", "FR", "PL", "PL"]},
        {"user_id": list("aabbcc"), "order_id": [1, 1, 2, 2, 3, 3]},
    ],
)
def test_a_table_that_is_no_log_is_refused(table):
    with pytest.raises(InputError, match=r"no (user|item) column"):
        read(table)


@pytest.mark.parametrize("rows", [6, ROWS])
@pytest.mark.parametrize(
    ("item", "rival"),
    [
        ("hotel_id", "title"),
        ("trail", "title"),
        ("product_name", "order_item_id"),
        ("product_title", "cart_item_id"),
    ],
)
def test_a_value_that_never_repeats_is_not_the_item(item, rival, rows):
    frame = pd.DataFrame(
        {"user_id": np.arange(rows) // 2, item: [f"p{n % (rows // 2)}" for n in range(rows)]}
    )
    frame[rival] = [f"Stay number {n}" for n in range(rows)] if rival == "title" else np.arange(rows) + 70
    for table in orders_of(frame):
        assert ids_in(table) == ("user_id", item)


def test_a_sure_name_is_overruled_only_by_many_rows_and_an_exact_one_never():
    def table(name, rows):
        return {
            "user": np.arange(rows) // 2,
            name: np.arange(rows),
            "product_name": list("abc") * (rows // 3),
        }

    assert ids_in(table("item_id", 6))[1] == "item_id"
    assert ids_in(table("item_id", 90))[1] == "product_name"
    assert ids_in(table("item", 90))[1] == "item"


@pytest.mark.parametrize("user", ["student_id", "enrollee_id"])
def test_a_school_year_is_not_the_user(user):
    table = {
        user: ["s1", "s2", "s2"],
        "course_id": ["c1", "c1", "c2"],
        "session": ["21/22", "21/22", "22/23"],
    }
    assert ids_in(table) == (user, "course_id")


def test_a_visit_is_the_user_beside_an_id_with_fewer_values():
    assert ids_in({"session": [1, 1, 2, 3], "item": list("abaa"), "shop_id": list("xxxy")})[0] == "session"


def test_a_year_is_no_item_beside_titles_that_never_repeat():
    assert (
        ids_in({"user": [1, 1, 2, 3, 3], "title": list("ABCDE"), "year": [1990, 1991] * 2 + [1990]})[1]
        == "title"
    )


@pytest.mark.parametrize("rival", ["title", "chunk_id"])
def test_a_search_hits_bare_id_is_the_item(rival):
    hits = {"query": ["q", "q"], rival: ["X", "Y"], "id": ["a", "b"], "score": [2, 1]}
    assert broaden.rerank(hits, n=2)["item"].to_pylist() == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("rating", [4.5, 1.9, 4.1, 3.3]),
        ("stars", [1, 2, 3, 4, 5]),
        ("rate", [80, 120, 45, 200]),
        ("score", [2, 9, 7, 4]),
        ("value", [12, 3, 30]),
    ],
)
def test_what_is_fixed_for_each_item_is_no_rating(name, values, caplog):
    frame, _ = log()
    for table in orders_of(frame.assign(**{name: for_each(frame.item_id, values)})):
        assert liked(table) == pairs_in(frame)
    assert f"{name!r} describes the item" in caplog.text
    assert read(table, rating_column=name).feedback.scale


def test_an_average_rating_shows_in_a_few_rows():
    table = {"user": [1, 2, 2, 2, 3], "game_id": list("aabcb"), "rating": [4.4, 4.4, 1.7, 3.9, 1.7]}
    assert len(liked(table)) == 5


def test_the_users_own_rating_is_taken_beside_the_items():
    frame, rng = log()
    frame = frame.assign(rating=for_each(frame.item_id, [4.2, 1.9, 3.3]), my_score=rng.integers(1, 6, ROWS))
    assert read(frame).columns["rating"] == "my_score"


@pytest.mark.parametrize("name", ["purchased_on", "Kaufdatum", "when"])
@pytest.mark.parametrize(("rival", "owner"), [("created_at", "user_id"), ("date", "item_id")])
def test_a_date_that_is_fixed_gives_way_to_one_that_varies(name, rival, owner, quiet):
    frame, rng = log()
    frame = frame.assign(
        **{rival: for_each(frame[owner], days(range(17))), name: days(rng.integers(20, 300, ROWS))}
    )
    for table in orders_of(frame):
        assert read(table).columns["time"] == name


def test_a_loan_comes_before_its_due_date(quiet):
    frame, rng = log("Patron", "Title")
    start = rng.integers(0, 200, ROWS)
    frame = frame.assign(**{"Due Date": days(start + 21), "Loan Date": days(start)})
    assert read(frame).columns["time"] == "Loan Date"


@pytest.mark.parametrize("values", [("yes", "no"), (True, False), ("Returned", "On loan")])
def test_a_librarys_returns_are_likings(values, quiet):
    frame, rng = log()
    name = "status" if values[0] == "Returned" else "Returned"
    assert liked(frame.assign(**{name: np.where(rng.random(ROWS) < 0.9, *values)})) == pairs_in(frame)


@pytest.mark.parametrize(
    ("name", "kept", "undone"),
    [
        ("order_status", ["Delivered", "Shipped"], ["Cancelled"]),
        ("Financial Status", ["paid", "partially_refunded"], ["refunded", "voided"]),
        ("post_status", ["wc-completed"], ["wc-cancelled", "wc-failed"]),
        ("Bearbeitung", ["versandt"], ["storniert"]),
        ("état", ["livrée"], ["Annulée", "Remboursée"]),
        ("estado", ["entregado"], ["cancelado"]),
        ("status", ["Complete"], ["Returned"]),
    ],
)
@pytest.mark.parametrize("more", [{}, {"quantity": 2}, {"event": "purchase"}])
def test_a_cancelled_order_is_only_seen(name, kept, undone, more, caplog):
    frame, rng = log()
    is_undone = rng.random(ROWS) < 0.2
    frame = frame.assign(
        **more, **{name: np.where(is_undone, rng.choice(undone, ROWS), rng.choice(kept, ROWS))}
    )
    assert liked(frame) == pairs_in(frame[~is_undone])
    assert len(entries(read(frame))) == ROWS
    assert f"{is_undone.sum()} row(s) are cancelled" in caplog.text
    assert liked(frame, event_column="none") == pairs_in(frame)


def test_a_failed_payment_does_not_count_against_the_next_try():
    assert liked({"user": [1, 1], "item": ["a", "a"], "status": ["failed", "paid"]}) == {(1, "a")}


def test_a_rare_status_is_found_beyond_the_sample():
    table = {"user": np.arange(9000), "item": np.arange(9000) % 7, "order_status": ["paid"] * 9000}
    table["order_status"][600] = "refunded"
    assert len(liked(table)) == 8999


def test_a_cancelled_subscription_or_series_undoes_no_row(quiet):
    frame, _ = log()
    plan = for_each(frame.user_id, ["active", "cancelled"])
    series = for_each(frame.item_id, ["Running", "Canceled", "Ended"])
    assert liked(frame.assign(subscription_status=plan, status=series)) == pairs_in(frame)


@pytest.mark.parametrize(
    "emails", [["a@x", "", "b@x", "", "c@x", ""], ["a@x", "a@x", "b@x", "b@x", "c@x", "c@x"]]
)
def test_an_orders_status_is_on_its_first_line(emails):
    table = {
        "Name": ["#1", "#1", "#2", "#2", "#3", "#3"],
        "Email": emails,
        "Financial Status": ["paid", "", "refunded", "", "paid", ""],
        "Cancelled at": ["", "", "", "", "2023-02-01 10:00:00 +0100", ""],
        "Lineitem sku": list("pqpqpr"),
        "Tags": ["vip", "", "wholesale", "", "gift", ""],
    }
    assert liked(table) == {("a@x", "p"), ("a@x", "q")}
    assert read(table).catalogue.category_column is None


@pytest.mark.parametrize("key", ["Bestellnummer", "ticket", "Nº pedido"])
def test_later_lines_take_the_customer_under_any_name_for_the_order(key):
    table = {
        key: [501, 501, 502, 502, 502, 503],
        "customer": ["a", "", "b", "", "", ""],
        "sku": list("pqprqp"),
    }
    assert liked(table) == {("a", "p"), ("a", "q"), ("b", "p"), ("b", "q"), ("b", "r")}


@pytest.mark.parametrize(
    ("name", "yes", "no"),
    [
        ("is_recommended", True, False),
        ("would_buy_again", "Yes", "No"),
        ("weiterempfohlen", "ja", "nein"),
        ("recomendado", "sí", "no"),
        ("thumbs_up", 1, 0),
        ("reaction", "like", "dislike"),
        ("sentiment", "positive", "negative"),
    ],
)
@pytest.mark.parametrize("more", [{}, {"playtime": 40}])
def test_a_no_is_no_liking(name, yes, no, more, quiet):
    frame, rng = log()
    says_yes = rng.random(ROWS) < 0.7
    assert liked(frame.assign(**more, **{name: np.where(says_yes, yes, no)})) == pairs_in(frame[says_yes])


@pytest.mark.parametrize("name", ["interaction_value", "arvosana", "βαθμός", "q7"])
@pytest.mark.parametrize("more", [{}, {"event": "purchase"}, {"quantity": 1}])
def test_a_scale_under_any_name_is_read_or_refused(name, more, caplog):
    frame, rng = log()
    stars = rng.choice([1, 2, 3, 4, 5], ROWS, p=[0.1, 0.1, 0.1, 0.3, 0.4])
    assert liked(frame.assign(**more, **{name: stars})) == pairs_in(frame[stars > 2])
    assert f"{name!r} is read as ratings" in caplog.text
    even = frame.assign(**more, **{name: rng.integers(1, 6, ROWS)})
    with pytest.raises(InputError, match=f"{name!r} could hold ratings.*--rating-column"):
        read(even)
    assert liked(even, rating_column="none") == pairs_in(frame)


def test_a_type_that_is_fixed_for_each_item_is_no_event(quiet):
    frame, _ = log()
    assert liked(frame.assign(type=for_each(frame.item_id, ["Film", "Series"]))) == pairs_in(frame)


def test_an_option_for_a_columns_values_vouches_for_it():
    frame, _ = log()
    frame = frame.assign(
        type=for_each(frame.item_id, ["hire", "quote"]), rating=for_each(frame.item_id, [2, 4, 5])
    )
    assert {"event", "rating"} <= read(frame, event_weights="hire=4,quote=1", like_from=4).columns.keys()


BASKETS = {"u1": [7], "u2": [7, 8], "u3": [8, 9, 7], "u4": []}
BOUGHT = {(user, item) for user, items in BASKETS.items() for item in items}


@pytest.mark.parametrize("name", ["ProductIDs", "sku", "Artikel"])
@pytest.mark.parametrize("spell", [";".join, "|".join, ", ".join, json.dumps, str])
def test_lists_in_cells(name, spell, tmp_path):
    cells = [spell(list(map(str, items))) for items in BASKETS.values()]
    path = saved(tmp_path, pd.DataFrame({"UserID": list(BASKETS), name: cells}).to_csv(index=False))
    assert liked(path) == BOUGHT


def test_a_column_of_lists_and_the_row_of_an_error():
    table = {"user": list(BASKETS), "items": list(BASKETS.values())}
    assert liked(table) == BOUGHT
    with pytest.raises(InputError, match="row 3: the quantity 'x'"):
        read(table | {"quantity": ["1", "1", "x", "1"]})


@pytest.mark.parametrize(
    "items",
    [["Wire, The", "Office, The", "Milk", "Milk, skimmed"], ["tee|red", "tee|blue", "cap|red", "cap|S"]],
)
def test_titles_and_compound_keys_are_no_lists(items):
    assert read({"user": [1, 1, 2, 2], "product": items}).items.values.to_pylist() == items


def test_a_trackers_list_of_products(tmp_path):
    def event(user, name, page, **properties):
        return {"userId": user, "event": name, "context": {"page": {"title": page}}, "properties": properties}

    events = [
        event("a", "Product Viewed", "Home", product_id="p"),
        event("b", "Product Viewed", "Search", product_id="p"),
        event(
            "a",
            "Order Completed",
            "Thanks",
            products=[{"product_id": "q", "quantity": 1}, {"product_id": "r"}],
        ),
    ]
    for source in (events, saved(tmp_path, "\n".join(map(json.dumps, events)))):
        data = read(source)
        expected = {("a", "p"): 1, ("b", "p"): 1, ("a", "q"): np.log2(5), ("a", "r"): np.log2(5)}
        assert entries(data) == pytest.approx(expected)
        assert data.catalogue.title_column is None


def test_repeated_items_as_a_warehouse_exports_them(tmp_path):
    pen, ink = {"item_id": "p", "item_name": "Pen"}, {"item_id": "q", "item_name": "Ink"}
    table = pd.DataFrame(
        {
            "event_name": ["page_view", "view_item", "purchase"],
            "event_params": [[{"key": "page", "value": "x"}]] * 3,
            "user_pseudo_id": ["a", "a", "b"],
            "items": [[], [pen], [pen, ink]],
        }
    )
    as_text = table.assign(items=table["items"].map(json.dumps)).to_csv(index=False)
    for source in (table, pa.Table.from_pandas(table), saved(tmp_path, as_text)):
        assert liked(source) == {("a", "p"), ("b", "p"), ("b", "q")}
        assert read(source).catalogue.titles([0, 1]) == ["Pen", "Ink"]


def test_one_basket_on_each_line(tmp_path):
    baskets = [
        ["milk", "rye bread"],
        ["tea"],
        ["milk", "tea", "figs"],
        ["figs", "milk", "oats", "tea"],
        ["tea"],
    ]
    path = saved(tmp_path, "".join(",".join(basket) + "\n" for basket in baskets))
    assert liked(path) == {(line, item) for line, basket in enumerate(baskets, 1) for item in basket}


@pytest.mark.parametrize("header", ["Kunde,Artikel", "ostaja,sku", "пользователь,товар"])
@pytest.mark.parametrize("letters", [False, True])
def test_a_header_in_another_language_over_text_ids(header, letters, tmp_path):
    frame = log()[0][:60]
    frame = (
        frame.map(lambda text: text.translate(str.maketrans("0123456789", "abcdefghij")))
        if letters
        else frame
    )
    rows = frame.to_csv(header=False, index=False)
    assert liked(saved(tmp_path, f"{header}\n{rows}")) == pairs_in(frame)
    assert liked(saved(tmp_path, rows)) == pairs_in(frame)
    with pytest.raises(InputError, match="user could be 'ostaja' or 'tuote'"):
        read(saved(tmp_path, f"ostaja,tuote\n{rows}"))


@pytest.mark.parametrize("gap", ["NONE", "none", "Null"])
def test_none_is_missing_in_any_case(gap):
    assert liked({"user": ["Nan", "Nan"], "item": ["a", gap]}) == {("Nan", "a")}


@pytest.mark.parametrize("name", ["actor", "Allergen"])
def test_an_item_table_with_a_row_for_each_label(name, caplog):
    items = {"item": list("aab"), "title": ["A", "A", "B"], "genre": ["x", "x", "y"], name: ["P", "Q", "Q"]}
    labels, members = read(None, items).catalogue.groups(name)
    assert (labels, members.dense().tolist()) == (["P", "Q"], [[1, 1], [0, 1]])
    assert f"{name!r} keeps every label" in caplog.text
    corrected = read(None, items | {"price": [4, 6, 3]}).catalogue
    assert corrected.groups(name)[0] == ["Q"]


def test_typed_names_in_an_item_table(tmp_path):
    text = "item_id:token\tmovie_title:token_seq\tclass:token_seq\na\tOld Oak\tWar Drama\nb\tElm\tDrama\n"
    catalogue = read(None, saved(tmp_path, text)).catalogue
    assert (catalogue.titles([0, 1]), catalogue.groups()[0]) == (["Old Oak", "Elm"], ["War", "Drama"])


@pytest.mark.parametrize("filler", ["Q0", "0"])
def test_a_trec_run(filler, tmp_path):
    path = saved(tmp_path, f"7 {filler} b 2 1.5 mine\n7 {filler} a 1 3.5 mine\n")
    assert broaden.rerank(path, n=2)["item"].to_pylist() == ["a", "b"]


@pytest.mark.parametrize("user", ["basin", "sku", "item", "product_id"])
def test_a_mappings_keys_are_users(user):
    model = broaden.fit({"user": [user, "bo", "cy", "cy", "cy"], "item": [1, 1, 1, 245, 3]}, "popular")
    lists = model.recommend([user, "bo"], exclude={user: [245]})
    assert (
        list(zip(*(lists[name].to_pylist() for name in ("user", "item")), strict=True)).count(("bo", 245))
        == 1
    )
    assert lists["item"].to_pylist().count(245) == 1


@pytest.mark.parametrize("first", ["wash-basin", "book", "sku"])
def test_a_known_id_is_never_a_header(first, tmp_path):
    log = {"user": [1, 1, 1], "item": [first, "b", "c"]}
    path = saved(tmp_path, f"{first}\nb\n", "ids.txt")
    assert broaden.fit(log, "popular").recommend("new", exclude=path)["item"].to_pylist() == ["c"]
    table = saved(tmp_path, pd.DataFrame(log).to_csv(index=False))
    arguments = ["recommend", str(table), "--predictor", "popular", "--user", "new", "--allow", f"@{path}"]
    assert first in subprocess.check_output([sys.executable, "-m", "broaden", *arguments], text=True)


@pytest.mark.parametrize(("first", "left"), [("book", ["c"]), ("sku", ["book", "c"])])
def test_a_known_id_is_no_header_among_candidates(first, left, tmp_path):
    hits = {"user": [1, 1, 1], "item": ["book", "b", "c"], "score": [3, 2, 1]}
    path = saved(tmp_path, f"{first}\nb\n", "ids.txt")
    assert broaden.rerank(hits, exclude=path)["item"].to_pylist() == left


def test_a_table_of_exclusions_in_another_language():
    model = broaden.fit({"user": ["al", "bo", "cy", "cy"], "item": [1, 1, 1, 2]}, "popular")
    lists = model.recommend(["al", "bo"], exclude=pd.DataFrame({"Artikel": [2], "Kunde": ["al"]}))
    assert lists["user"].to_pylist() == ["bo"]


def test_a_line_number_within_each_order_is_not_the_item():
    frame, rng = log(item="SKU")
    assert ids_in(frame.assign(**{"Item #": rng.geometric(0.7, ROWS)}))[1] == "SKU"


def test_a_customer_who_is_new_on_each_order_gives_way(quiet):
    frame, _ = log("customer_unique_id", "product_id")
    orders = frame.customer_unique_id + "/" + (frame.index % 3).astype(str)
    for table in orders_of(frame.assign(order_id="o" + orders, customer_id="c" + orders)):
        assert ids_in(table) == ("customer_unique_id", "product_id")
    households = for_each(frame.customer_unique_id, range(15))
    table = frame.set_axis(["customer_id", "product_id"], axis=1).assign(
        order_id=orders, household_id=households
    )
    assert ids_in(table)[0] == "customer_id"


def test_a_ledger_of_sales_lines(quiet):
    frame, _ = log("Sell-to Customer No.", "No.")
    vouchers = "S" + frame.iloc[:, 0] + (frame.index % 3).astype(str)
    for table in orders_of(frame.assign(**{"Document No.": vouchers, "Type": "Item"})):
        assert ids_in(table) == ("Sell-to Customer No.", "No.")
        assert "event" not in read(table).columns


def test_a_scale_is_no_rival_for_an_unnamed_item(quiet):
    frame, rng = log("Пользователь", "Фильм")
    assert ids_in(frame.assign(Оценка=rng.integers(1, 11, ROWS))) == ("Пользователь", "Фильм")


def test_a_dataset_honours_or_refuses_reading_options():
    frame, rng = log()
    frame = frame.assign(date=days(rng.integers(0, 200, ROWS)))
    data = broaden.fit(frame, "popular").data
    timeless = broaden.fit(data, "popular", time_column="none")
    assert timeless.data.histories.times is None and "time" not in timeless.columns
    for option in ({"rating_column": "x"}, {"user_column": 2}, {"date_format": "%Y"}, {"ordered": True}):
        with pytest.raises(InputError, match="has been read already"):
            broaden.fit(data, "popular", **option)


def test_a_few_held_out_rows_are_read_as_the_log_was():
    frame, rng = log(item="trail")
    frame = frame.assign(channel=rng.choice(["web", "app"], ROWS))
    lists = {"user": ["u1"], "item": ["p3"], "rank": [1]}
    later = {"user_id": ["u1"], "trail": ["p3"], "channel": ["web"]}
    plain = {"user": ["u1"], "item": ["p3"]}
    assert str(broaden.audit(lists, frame, held_out=later)) == str(
        broaden.audit(lists, frame, held_out=plain)
    )
