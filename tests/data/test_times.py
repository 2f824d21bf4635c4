from datetime import UTC, date, datetime, time

import numpy as np
import pandas as pd
import pytest
from support.data_views import read, saved

from broaden import InputError

MOMENT = datetime(2021, 3, 14, 15, 30, tzinfo=UTC).timestamp()
MIDNIGHT = datetime(2021, 3, 14, tzinfo=UTC).timestamp()


def times(values, column="time", **options):
    table = {"user": [1] * len(values), "item": list(range(len(values))), column: values}
    return read(table, **options).histories.times.tolist()


@pytest.mark.parametrize(
    "value",
    [
        *(int(MOMENT) * unit for unit in (1, 10**3, 10**6, 10**9)),
        "1615735800.0",
        "1,615,735,800",
        20210314153000,
        "2021-03-14 15:30:00",
        "2021-03-14T15:30:00.000Z",
        "2021-03-14T17:30:00+02:00",
        "2021-03-14 15:30:00 UTC",
        "2021/3/14 10:30 -0500",
        "14/03/2021 15:30",
        "3/14/21 3:30 PM",
        "14.03.2021, 15:30:00",
        "Sun, 14 Mar 2021 15:30:00 GMT",
        "March 14th, 2021 at 3:30pm",
        datetime(2021, 3, 14, 15, 30),
        pd.Timestamp("2021-03-14 16:30", tz="Europe/Paris"),
    ],
)
def test_spellings_of_a_moment(value):
    assert times([value]) == [MOMENT]


@pytest.mark.parametrize("value", [date(2021, 3, 14), "2021-03-14", 20210314, "14-Mar-21", 44269])
def test_spellings_of_a_day(value):
    assert times([value], "date") == [MIDNIGHT]


def test_one_clear_date_settles_the_order_of_the_rest():
    assert times(["01/03/2021", "14/03/2021"]) == times(["03/01/2021", "03/14/2021"])


def test_dates_that_could_be_either_need_a_format():
    with pytest.raises(InputError, match=r"row 1: the time '01/03/2021' could start with.*--date-format"):
        times(["01/03/2021"])
    assert times(["01/03/2021"], date_format="%d/%m/%Y") == [MIDNIGHT - 13 * 86400]


def test_dates_without_a_year_keep_their_order():
    assert np.diff(times(["2-29", "3-1", "3-15"])).tolist() == [86400, 14 * 86400]


def test_a_missing_time_is_allowed():
    np.testing.assert_array_equal(times(["14/03/2021", ""]), [MIDNIGHT, np.nan])


@pytest.mark.parametrize("bad", ["soon", "31/02/2021", "03/14/2021", "14/03/2021 25:00"])
def test_bad_dates_name_their_row(bad):
    with pytest.raises(InputError, match="row 3: the time"):
        times(["14/03/2021", "14/03/2021", bad])


def test_zones_by_name():
    spelled = ["2021-03-14 16:30 CET", "14 Mar 2021 10:30 AM EST", "2021-03-14 17:30:00 GMT+2"]
    assert times(spelled) == [MOMENT] * 3
    with pytest.raises(InputError, match=r"row 2: .* has a zone, IST, that is not clear"):
        times([spelled[0], "2021-03-14 21:00 IST"])


def test_twelve_o_clock():
    assert times(["3/14/21 12:00 AM", "3/14/21 12:00 p.m."]) == [MIDNIGHT, MIDNIGHT + 43200]


@pytest.mark.parametrize(
    "values", [[20210314, 0], [int(MIDNIGHT), -1], ["14.03.2021", "0"], ["2021-03-14", "0000-00-00 00:00:00"]]
)
def test_a_zero_among_dates_is_a_missing_time(values):
    np.testing.assert_array_equal(times(values), [MIDNIGHT, np.nan])


def test_each_number_has_its_own_unit():
    assert times([int(MOMENT) * unit for unit in (1, 10**6, 10**3)]) == [MOMENT] * 3


@pytest.mark.parametrize("day", [date(2021, 3, 14), "14.03.2021", "2021-03-14 00:00:00", 20210314, 44269])
@pytest.mark.parametrize("clock", ["15:30", "3:30:00 PM", time(15, 30)])
def test_a_clock_joins_its_day(day, clock):
    table = {"user": [1, 1], "item": [1, 2], "Time": [clock, None], "Date": [day, day]}
    assert read(table).histories.times.tolist() == [MOMENT, MIDNIGHT]


@pytest.mark.parametrize("odd", ["unknown", "9.30", "25:10"])
def test_a_late_cell_that_is_no_clock_leaves_its_day(caplog, odd):
    rows = 20_000
    table = {
        "user": list(range(rows)),
        "item": [1] * rows,
        "date": ["2021-03-14"] * rows,
        "time": ["15:30"] * rows,
    }
    table["time"][17_771] = odd
    found = read(table).histories.times
    assert found[17_771] == MIDNIGHT and np.count_nonzero(found == MOMENT) == rows - 1
    assert f"{odd!r} is not a time of day" in caplog.text


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("user,item,Order Date,Ship Time,Order Time\n1,2,2021-03-14,9:00,15:30", {}, MOMENT),
        ("user,item,Order Date,Ship Time\n1,2,2021-03-14,9:00", {}, MIDNIGHT),
        ("user,item,date,watch_time\n1,2,2021-03-14,9:00", {}, MIDNIGHT),
        ("user,item,date,hour\n1,2,2021-03-14 15:30,15:00", {}, MOMENT),
        ("user,item,date,time\n1,2,14/03/21,15:30", {"date_format": "%d/%m/%y"}, MOMENT),
        ("1,2,2021-03-14,15:30", {}, MOMENT),
    ],
)
def test_which_clock_goes_with_a_day(tmp_path, text, options, expected):
    assert read(saved(tmp_path, text), **options).histories.times.tolist() == [expected]
