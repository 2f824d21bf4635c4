"""A name or a position proposes a column's role, and its values confirm it."""

import numpy as np
import pandas as pd
import pytest
from support.data_views import entries, read, saved

import broaden
from broaden import InputError
from broaden.io.history import histories_of
from broaden.io.interactions import read_against

PAIRS = {"user": [1, 1, 1, 2], "item": ["x", "y", "z", "x"]}
STARS = [4, 1, 5, 5]
DAYS = ["2022-05-01", "2022-05-02", "2022-05-03", "2022-05-04"]


def signs(data):
    return np.sign(data.histories.weights).tolist()


@pytest.mark.parametrize("name", ["Your Rating", "rating_value", "reviewScore", "feedback", "Stars given"])
def test_ratings_under_other_names(name):
    data = read(PAIRS | {"Average Rating": [3, 4, 2, 3], "weekday": [1, 2, 3, 4], name: STARS})
    assert data.histories.ratings.tolist() == STARS


def test_a_loosely_named_rating_may_be_missing():
    assert signs(read(PAIRS | {"feedback": [None, 1, 5, None]})) == [1, -1, 1, 1]


def test_loose_names_need_values_that_fit():
    assert (
        read(PAIRS | {"feedback": ["fine", "", "late", "ok"], "votes": [310, 2, 77, 310]}).feedback.scale
        is None
    )
    assert signs(read(PAIRS | {"feedback": ["like", "dislike", "like", "like"]})) == [1, -1, 1, 1]
    with pytest.raises(InputError, match=r"'food_rating' or 'service_rating'.*--rating-column"):
        read(PAIRS | {"food_rating": STARS, "service_rating": STARS})


@pytest.mark.parametrize("name", ["event_value", "value"])
def test_an_event_value_is_a_rating_only_on_rating_events(name):
    data = read(PAIRS | {"event": ["purchase", "Rated", "rating", "view"], name: [249.9, 1, 5, 2]})
    assert (data.feedback.scale, signs(data)) == ((1, 5), [1, -1, 1, 1])


@pytest.mark.parametrize("name", ["clicked", "is_click", "WasPurchased", "is_like", "watched"])
@pytest.mark.parametrize("values", [[1, 0, 1, 1], [True, False, True, True], ["Yes", "no", "Y", "yes"]])
def test_a_flag_that_says_no_is_no_liking(name, values):
    assert signs(read(PAIRS | {"verified": [0, 0, 1, 1], name: values})) == [1, 0, 1, 1]
    assert signs(read(PAIRS | {name: values}, event_column="none")) == [1, 1, 1, 1]


def test_flags_together_and_beside_ratings():
    flags = {"is_click": [1, 0, 1, 1], "is_buy": [0, 0, 1, 1], "returned": [0, 0, 0, 1]}
    assert read(PAIRS | flags).histories.weights == pytest.approx([1, 0, np.log2(5), -np.log2(9)])
    assert signs(read(PAIRS | {"saved": [0, 0, 1, 0]})) == [1, 1, 1, 1]
    assert entries(read(PAIRS | flags | {"rating": STARS})) == entries(read(PAIRS | {"rating": STARS}))


@pytest.mark.parametrize(("mark", "copies"), [(-1, 1), (-1, 50), (0, 50)])
def test_a_mark_apart_from_the_scale_is_no_rating(mark, copies, tmp_path):
    ratings = [mark, 9, 7, 3] * copies
    log = {"user": [1] * len(ratings), "item": range(len(ratings)), "rating": ratings}
    broaden.fit(log, "popular").save(tmp_path / "m")
    data = broaden.load(tmp_path / "m").data
    assert (tuple(data.feedback.scale), signs(data)[:4]) == ((3, 9), [1, 1, 1, -1])
    assert histories_of({1: mark}, data).weights.tolist() == [1]
    assert read_against({"user": [7], "item": [1], "rating": [mark]}, data)[1].weights.tolist() == [1]
    assert signs(read(log, unrated="none"))[0] == -1


def test_a_few_zeros_far_from_the_rest_need_the_option():
    log = PAIRS | {"rating": [4, 0, 5, 5]}
    with pytest.raises(InputError, match=r"0 stands apart.*--unrated"):
        read(log)
    assert signs(read(log, unrated=0)) == [1, 1, 1, 1]
    assert signs(read(PAIRS | {"rating": [4, 99, 1, 5]}, unrated="99")) == [1, 1, -1, 1]


@pytest.mark.parametrize(
    "amounts", [[64.5, 12.99, 30, 64.5], ["€4", "€2", "€9", "€4"], [4.99, 1.99, 2.49, 4.99]]
)
def test_money_is_no_rating(amounts, tmp_path, caplog):
    table = pd.DataFrame(PAIRS | {"value": amounts})
    for source in (table, saved(tmp_path, table.to_csv(header=False, index=False))):
        assert read(source).histories.weights.tolist() == [1, 1, 1, 1]
    assert "looks like money" in caplog.text
    assert read(table, rating_column="value").feedback.scale


@pytest.mark.parametrize("name", ["weight [lb]", "weight"])
def test_what_an_item_weighs_is_no_quantity(name):
    log = {"user": [1, 1, 1, 2, 2], "item": list("xyzxy"), name: [0.5, 2, 7.5, 0.5, 2]}
    assert set(read(log).histories.weights) == {1}
    assert len(set(read(log, quantity_column=name).histories.weights)) == 3


def test_small_counts_without_a_name_are_no_dislikes(tmp_path):
    counts = [1] * 30 + [2] * 9 + [3] * 3 + [4]
    data = read(saved(tmp_path, "".join(f"1,{item},{count}\n" for item, count in enumerate(counts))))
    assert data.histories.weights == pytest.approx(np.log2(np.add(counts, 1)))


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("{u},{t},{i},0", {}),
        ("{u},{d},{i}", {}),
        ("{d},{u},{i}", {}),
        ("{u},{t},{i},view", {}),
        ("{u},{i},view,{t}", {}),
        ("{u},{i},{c},view,{t}", {"user_column": 1, "item_column": 2}),
        ("{t},{i},{c},{u}", {"user_column": 4, "item_column": 2, "time_column": 1, "rating_column": "none"}),
    ],
)
def test_other_orders_without_a_header(tmp_path, line, options):
    rows = zip((1, 1, 2), (51, 52, 51), DAYS, strict=False)
    seconds = [1651363200 + 86400 * n for n in range(3)]
    text = "".join(
        line.format(u=u, i=i, d=d, t=t, c=7 * i) + "\n" for (u, i, d), t in zip(rows, seconds, strict=True)
    )
    data = read(saved(tmp_path, text), **options)
    assert entries(data) == {(1, 51): 1, (1, 52): 1, (2, 51): 1}
    assert data.histories.times.tolist() == seconds


def test_without_a_header_doubt_is_refused_and_long_ids_stay_ids(tmp_path):
    with pytest.raises(InputError, match=r"column 4 could hold ratings or codes.*--rating-column"):
        read(saved(tmp_path, "1,1651363200,51,2\n1,1651363260,52,3\n"))
    with pytest.raises(InputError, match="cells of column 4 hold lists"):
        read(saved(tmp_path, "1\tA\t2022-05-01\tp1 p2 p3\tq\n2\tA\t2022-05-02\tp2 p9\tq\n"))
    assert entries(read(saved(tmp_path, "1,1558746218,5\n1,1573229326,2\n")), "ratings") == {
        (1, 1558746218): 5,
        (1, 1573229326): 2,
    }


@pytest.mark.parametrize(
    "columns",
    [
        {"seen on": DAYS},
        {"Zeitpunkt": DAYS, "release_date": DAYS[::-1], "phone": [1651363200] * 4},
        {"listenedAt": [1651363200000 + 86400000 * n for n in range(4)]},
        {"time": ["00:00"] * 4, "date": DAYS},
    ],
)
def test_the_only_dates_are_the_time(columns):
    assert read(PAIRS | columns).histories.times.tolist() == [1651363200 + 86400 * n for n in range(4)]


@pytest.mark.parametrize("columns", [{"paid": DAYS, "sent": DAYS}, {"seen": ["01/02/2022"] * 4}])
def test_unclear_dates_that_nothing_asked_for_are_left_out(columns, caplog):
    assert read(PAIRS | columns).histories.times is None
    assert "no time is read" in caplog.text


def test_an_id_column_that_is_mostly_empty_gives_way():
    events = ["view_item", "select_item", "Product Added", "Order Completed"]
    log = {
        "user_id": [None, None, None, 9],
        "anonymousId": list("aaab"),
        "item": PAIRS["item"],
        "event": events,
    }
    assert read(log).users.values.to_pylist() == ["a", "b"]
    assert read(log).histories.weights == pytest.approx(np.log2([2, 2, 3, 5]))
    assert read(log | {"user_id": [7, 7, None, 9]}).users.values.to_pylist() == [7, 9]


@pytest.mark.parametrize("orders", [["#1", "#1", "#2", "#3", "#3"], ["#1", "", "#2", "#3", ""]])
@pytest.mark.parametrize("key", ["Name", "Order Number"])
def test_the_later_lines_of_an_order_are_its_customers(key, orders, caplog):
    log = {
        key: orders,
        "Email": ["a@x", "", "", "b@x", ""],
        "Created at": [DAYS[0], "", DAYS[1], DAYS[2], ""],
        "Lineitem sku": list("pqrpr"),
        "Lineitem name": ["Pen", "Quill", "Rule", "Pen", "Rule"],
    }
    data = read(log)
    assert list(entries(data)) == [("a@x", "p"), ("a@x", "q"), ("b@x", "p"), ("b@x", "r")]
    assert np.diff(data.histories.times).tolist() == [0, 2 * 86400, 0]
    assert data.catalogue.titles([0, 1, 2]) == ["Pen", "Quill", "Rule"]
    assert "1 row(s) without a user" in caplog.text
    assert read(log | {"Lineitem sku": [""] * 5}).items.values.to_pylist() == ["Pen", "Quill", "Rule"]


def test_a_guest_is_not_taken_for_another_buyer_of_the_product():
    log = {"name": ["Pen", "Pen", "Ink"], "user": ["a", None, "b"], "item": list("ppq")}
    assert entries(read(log)) == {("a", "p"): 1, ("b", "q"): 1}


@pytest.mark.parametrize("option", [{"rating_column": "x"}, {"half_life": 3}, {"unrated": 0}])
def test_options_for_interactions_need_some(option):
    with pytest.raises(InputError, match="applies while reading interactions"):
        read(None, {"item": [1]}, **option)


@pytest.mark.parametrize(
    "spare",
    [
        {"helpful_votes": [0, 2, 1, 7]},
        {"risk_score": [1, 2, 3, 4]},
        {"content_rating": ["PG", "R", "12A", "PG"]},
        {"is_sale": [0, 1, 0, 0]},
        {"product_type": ["Watch"] * 4},
        {"line_item_id": [1, 2, 3, 4]},
        {"signup_date_text": DAYS},
    ],
)
def test_a_spare_column_changes_nothing(spare):
    data = read(PAIRS | spare)
    assert (entries(data), data.histories.times) == (entries(read(PAIRS)), None)


def test_ratings_in_words_are_refused_and_not_dropped():
    with pytest.raises(InputError, match=r"'4/5' is not a number.*--rating-column"):
        read(PAIRS | {"My Rating": ["4/5", "1/5", "5/5", "5/5"]})


@pytest.mark.parametrize("name", ["calificación", "评分", "preference", "review.stars"])
def test_ratings_in_other_words(name):
    assert read(PAIRS | {name: STARS}).histories.ratings.tolist() == STARS


@pytest.mark.parametrize(
    "columns",
    [
        {"thumbs": ["up", "down", "up", "up"]},
        {"quantity": [1, 2, 1, 3], "returned": ["no", "yes", "no", "no"]},
        {"voted_up": [True, False, True, True]},
        {"status": ["liked", "disliked", "liked", "liked"]},
        {"overall": STARS, "vote": ["3", None, "12", None]},
        {"event": ["view", "Product Reviewed", "rated", "view"], "properties.rating": [1, 1, 4.5, 1]},
    ],
)
def test_a_dislike_as_exports_write_it(columns):
    assert signs(read(PAIRS | columns)) == [1, -1, 1, 1]


@pytest.mark.parametrize(
    "spare",
    [
        {"stats": [{"views": 900}] * 4},
        {"context": [{"action": "web", "time": "fast", "rating": "PG"}] * 4},
        {"subscribe": [0, 0, 0, 1]},
    ],
)
def test_facts_about_a_user_or_an_item_weigh_nothing(spare):
    assert entries(read(PAIRS | spare)) == entries(read(PAIRS))


@pytest.mark.parametrize(
    "columns",
    [
        {"date": DAYS, "time": ["42:11", "51:10", "02:03", "23:00"]},
        {"date": DAYS, "time": [31, 600, 12, 45]},
        {"timestamp": [44682, 44683, 44684, 44685]},
        {"watched_at": [44682, 44683, 44684, 44685]},
    ],
)
def test_durations_give_way_to_days(columns):
    assert read(PAIRS | columns).histories.times.tolist() == [1651363200 + 86400 * n for n in range(4)]


def test_a_counter_stays_the_time_beside_a_sign_up_date():
    assert read(PAIRS | {"timestamp": [1, 2, 3, 4], "signup_date": DAYS}).histories.times.tolist() == [
        1,
        2,
        3,
        4,
    ]


def test_a_clock_alone_is_no_date_and_an_id_no_serial_day(tmp_path):
    with pytest.raises(InputError, match="'03:51:10' is not a date"):
        read(PAIRS | {"time": ["03:51:10"] * 4})
    assert list(entries(read(saved(tmp_path, "1,44682,70\n2,44683,90\n")))) == [(1, 44682), (2, 44683)]


def test_ones_and_a_few_twos_are_counts():
    assert signs(read(PAIRS | {"value": [1, 2, 1, 1]})) == [1, 1, 1, 1]


def test_an_items_name_is_not_replaced_by_its_text():
    items = {"id": ["x", "y"], "name": ["Mug", "Tee"], "content": ["Holds your tea", "Made of cotton"]}
    assert read(PAIRS, items).catalogue.titles([0, 1]) == ["Mug", "Tee"]


@pytest.mark.parametrize("guest", [0, "0", -1, "Guest"])
def test_guests_who_share_an_id_are_left_out(guest, caplog):
    log = {"Customer ID": [guest, 7, guest, guest, 8, guest, guest, 7], "sku": list("pqrspqrs")}
    data = read(log)
    assert data.users.texts(np.arange(len(data.users))) == ["7", "8"]
    assert "read as guests" in caplog.text and "5 row(s) without a user" in caplog.text


@pytest.mark.parametrize(
    ("name", "users"), [("customer_id", [0, 0, 0, 1, 1, 2]), ("user", [0, 0, 0, 0, 1, 2])]
)
def test_a_real_user_may_be_numbered_zero(name, users):
    assert len(read({name: users, "item": list("pqrspq")}).users) == 3
