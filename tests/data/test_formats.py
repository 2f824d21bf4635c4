"""A file as people really save it reads as the clean one does, or gets a message that names the cause."""

import bz2
import gzip
import json
import logging
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse
import xlsxwriter
from support.data_views import entries, read, saved

import broaden
from broaden import InputError
from broaden.io import files
from broaden.io.tables import read_table

HEADER = ["user", "item", "rating", "time"]
ROWS = [[1, "007", 4.5, 1000], [1, "7", 3.0, 2000], [2, "Café", 1.5, 3000], [2, "7", 5.0, 4000]]
RATINGS = {(user, item): rating for user, item, rating, _ in ROWS}
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def text(separator=",", rows=(HEADER, *ROWS), cell="{}"):
    return "".join(separator.join(map(cell.format, row)) + "\n" for row in rows)


def assert_clean(source, **options):
    data = read(source, **options)
    assert entries(data, "ratings") == RATINGS
    assert sorted(data.histories.times) == [1000, 2000, 3000, 4000]


@pytest.mark.parametrize("separator", [",", ";", "\t", "|", "::", " ", "   ", ", "])
@pytest.mark.parametrize("rows", [[HEADER, *ROWS], ROWS], ids=["header", "no header"])
def test_separators(tmp_path, separator, rows):
    assert_clean(saved(tmp_path, text(separator, rows)))


SAVED_FORMS = {
    "byte-order mark": text().encode("utf-8-sig"),
    "windows": text().replace("\n", "\r\n").encode("cp1252"),
    "old mac": text().replace("\n", "\r"),
    "utf-16": text("\t").encode("utf-16"),
    "blank rows": "\n" + text().replace("\n", "\n\n") + ",,,\n",
    "title": "Ratings, exported in May\n\n" + text(),
    "padded title": "Ratings,,,\n,,,\n" + text(),
    "title and no header": "Ratings\n" + text(rows=ROWS),
    "separator hint": "sep=;\n" + text(";"),
    "decimal commas": text(";").replace(".", ","),
    "all quoted": text(";", cell='"{}"'),
    "quoted after a space": text(", ", cell='"{}"'),
    "trailing separator": text().replace("\n", ",\n"),
    "trailing separator and no header": text(rows=ROWS).replace("\n", ",\n"),
    "no last line end": text().rstrip(),
    "joined files": text(rows=[HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "closing total": text() + "Total,,14,\n",
    "pandas index": pd.DataFrame(RECORDS).to_csv(),
    "other order": text(rows=[row[::-1] for row in [HEADER, *ROWS]]),
    "code fence": f"```csv\n{text()}```\n",
    "gzip": gzip.compress(text().encode()),
    "bzip2": bz2.compress(text().encode()),
    "json lines": "\n".join(map(json.dumps, RECORDS)) + "\n\n",
    "json": json.dumps(RECORDS, indent=2),
    "json under a key": json.dumps({"count": 4, "rows": RECORDS}),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_forms(tmp_path, form):
    assert_clean(saved(tmp_path, SAVED_FORMS[form]))


def test_valid_utf8_is_never_taken_for_another_encoding(tmp_path):
    assert entries(read(saved(tmp_path, "user,item,rating\n1,a,−1\n")), "ratings") == {(1, "a"): -1}


def test_double_colons_beside_single_ones_and_quotes(tmp_path):
    path = saved(tmp_path, '1::"Dune": Part 2::Drama\n2::Up, Again::Comedy|Drama\n')
    assert read_table(path)["2"].to_pylist() == ['"Dune": Part 2', "Up, Again"]


def test_workbook_with_a_title_and_a_cover_sheet(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "r.xlsx") as workbook:
        workbook.add_worksheet("Notes").write(0, 0, "Read me")
        worksheet = workbook.add_worksheet()
        for number, row in enumerate([["Ratings"], [], HEADER, *ROWS]):
            worksheet.write_row(number, 1, row)
    assert_clean(tmp_path / "r.xlsx")


def test_zip_of_one_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "r.zip", "w") as archive:
        archive.writestr("r.csv", text())
    assert_clean(tmp_path / "r.zip")


def test_folder_of_parts(tmp_path):
    saved(tmp_path, text(rows=[HEADER, *ROWS[:2]]), "part-2.csv")
    saved(tmp_path, text(rows=[row[::-1] for row in [HEADER, *ROWS[2:]]]), "part-10.csv")
    saved(tmp_path, "done", "_SUCCESS")
    assert_clean(tmp_path)
    saved(tmp_path, "user,item,rating,time\n3,a,5,1\n3,b,good,1\n", "part-11.csv")
    with pytest.raises(InputError, match=r"part-11.csv, row 3: the rating 'good'"):
        read(tmp_path)
    saved(tmp_path, "item,title\na,A\n", "part-12.csv")
    with pytest.raises(InputError, match=r"part-12.csv: its columns .* differ"):
        read(tmp_path)


def test_parts_whose_column_differs_in_type(tmp_path):
    pq.write_table(pa.table({"user": [1], "item": [7]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"user": [2], "item": ["x"]}), tmp_path / "b.parquet")
    assert entries(read(tmp_path)) == {(1, "7"): 1, (2, "x"): 1}


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_beyond_the_sample_names_its_row_after_rows_are_left_out(make):
    table = {"user": [None, *range(4999)], "item": ["a", "b"] * 2500, "stars": ["4", "5", "1", "2"] * 1250}
    table["stars"][3333] = "good"
    with pytest.raises(InputError, match="row 3334: the rating 'good'"):
        read(make(table))


def test_partitioned_parquet(tmp_path):
    pq.write_to_dataset(pa.Table.from_pylist(RECORDS), tmp_path, partition_cols=["time"])
    assert_clean(tmp_path)


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        pl.DataFrame,
        pl.LazyFrame,
        pa.Table.from_pylist,
        list,
        lambda records: pd.DataFrame(records).astype({"item": "category", "user": "Int32"}),
        lambda records: pd.DataFrame(records).set_index(["user", "item"]),
        lambda records: pd.DataFrame(records).assign(junk=[object(), 1, "a", None]),
        lambda records: pl.DataFrame(records).cast({"item": pl.Categorical}),
        lambda records: pd.DataFrame(ROWS),
        lambda records: pd.DataFrame(records).to_dict("list"),
    ],
)
def test_frames(make):
    assert_clean(make(RECORDS))


@pytest.mark.parametrize("piece_bytes", [90, 257])
def test_a_file_read_in_pieces_equals_the_whole(tmp_path, monkeypatch, piece_bytes):
    rows = [f'{n},"é {n}\n""x"", y",{n % 5}\n' for n in range(200)]
    path = saved(tmp_path, "user,item,rating\n" + "".join(rows))
    whole = read_table(path)
    monkeypatch.setattr(files, "PIECE_BYTES", piece_bytes)
    assert read_table(path).to_pylist() == whole.to_pylist()
    assert whole["item"][199].as_py() == 'é 199\n"x", y'


@pytest.mark.parametrize("user", ["userId", "User-ID", "CustomerID", "USER_ID", "visitorid"])
@pytest.mark.parametrize("item", ["movieId", "StockCode", "ISBN", "click_article_id", "Product ID"])
def test_column_names(user, item, caplog):
    with caplog.at_level(logging.INFO, "broaden"):
        assert entries(read({item: ["a"], "Country": ["UK"], user: [1]})) == {(1, "a"): 1}
    assert caplog.messages == [f"interactions: user = {user!r}, item = {item!r}; not used: 'Country'"]


def test_two_plausible_columns():
    table = {"user_id": [1], "CustomerID": [2], "item": ["a"]}
    with pytest.raises(InputError, match=r"'user_id' or 'CustomerID'.*--user-column"):
        read(table)
    assert entries(read(table, user_column="customerid")) == {(2, "a"): 1}


def test_options_name_number_and_drop_columns(tmp_path):
    path = saved(tmp_path, "Wer,Was,rating\nanna,brot,1\n")
    with pytest.raises(InputError, match=r"user could be 'Wer' or 'Was'.*--user-column"):
        read(path)
    assert entries(read(path, user_column="Wer", item_column=2, rating_column="none")) == {
        ("anna", "brot"): 1
    }
    with pytest.raises(InputError, match="no column 'Kund'"):
        read(path, user_column="Kund")


def test_without_a_header_plain_times_and_events_are_not_ratings(tmp_path):
    assert read(saved(tmp_path, "1,a,1700000000\n")).histories.times.tolist() == [1700000000]
    assert entries(read(saved(tmp_path, "u,a,like\nu,b,view\n"))) == {("u", "a"): 2, ("u", "b"): 1}
    assert entries(read(saved(tmp_path, "ann,pear\nbob,fig\n"))) == {("ann", "pear"): 1, ("bob", "fig"): 1}


def test_rows_without_a_user_or_an_item_are_counted(tmp_path, caplog):
    path = saved(tmp_path, "user,item,rating\n,a,5\nnan,b,5\n\n1,,\n17850.0,c,4\n17850,d,2\n")
    assert entries(read(path), "ratings") == {(17850, "c"): 4, (17850, "d"): 2}
    assert "3 row(s) without a user or an item" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("user,item,rating\n1,a,5\n\n1,b,good\n", "row 4: the rating 'good' is not a number"),
        ("user,item,rating\n1,a,NaN\n", "row 2: the rating 'NaN' is missing"),
        ("user,item,rating\n1,a,5\n1,b,\n", "row 3: the rating is missing"),
        ("1,a,5\n1,b,inf\n", "row 2: the rating 'inf' is infinite"),
        ("1,a,5\n1,b,1e300\n", "row 2: the rating 1e.300 is beyond"),
        ("user,item,rating\n1,a,5\n1,b,c,4\n", "row 3: 4 cells where 3 are expected"),
        ('user,item\n1,a\n2,"b\n3,c\n', "row 3: a quote is not closed"),
        ("user;item;quantity\n1;a;3\n1;b;1.200\n", "row 3: the quantity '1.200' could have decimals"),
        ("user;item;quantity\n1;a;3\n1;b;1,200\n", "row 3: the quantity '1,200' could have decimals"),
        ("user,item\n1,9.78031E+12\n", "row 2: the id 9.78031E.12 was rounded"),
        ('{"user": 1, "item": 2}\n{"user": 1,\n', "row 2: not valid JSON"),
        ("", "the file is empty"),
        ("user,item,rating\n", "a header but no rows"),
        ("user,item,rating\n\n\n", "a header but no rows"),
        ("user,item\n,a\n", "no row has both"),
        (b"\x89PNG\0\0\1\2", "not a table"),
        (b"PAR1 cut short", "cannot be read"),
        (b"PK\x03\x04 cut short", "cannot be read"),
        (gzip.compress(text().encode() * 50)[:-20], "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "binary",
)
def test_bad_files_get_one_line(tmp_path, content, message):
    with pytest.raises(InputError, match=f"table.csv.*{message}") as caught:
        read(saved(tmp_path, content))
    assert "\n" not in str(caught.value)


def test_ids_as_numpy_saves_them(tmp_path):
    np.savetxt(tmp_path / "r.txt", [[1, 1193, 5], [2, 661, 3]])
    assert entries(read(tmp_path / "r.txt"), "ratings") == {(1, 1193): 5, (2, 661): 3}


def test_missing_and_foreign_sources(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read(tmp_path / "absent.csv")
    with pytest.raises(InputError, match=r"expected a path or .* not int"):
        read(5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gzip.compress(b"1,1\n" * 2**22, 6) * 40, "over 200 times its size"),
        (lambda: b"user,item\n1," + b"x" * 2**21 + b"\n", "a line is longer than the limit"),
        (lambda: b"a," * 20_000 + b"\n", "more columns than the limit"),
        (lambda: b'[{"user":' + b"[" * 200_000, "nested too deeply"),
    ],
)
def test_limits(tmp_path, monkeypatch, make, message):
    monkeypatch.setattr(files, "FREE_BYTES", 2**20)
    with pytest.raises(InputError, match=message):
        read(saved(tmp_path, make()))


def test_a_far_cell_in_a_workbook_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "r.xlsx") as workbook:
        worksheet = workbook.add_worksheet()
        worksheet.write_row(0, 0, HEADER)
        worksheet.write(100_000, 700, 1)
    with pytest.raises(InputError, match="spans more than the limit"):
        read(tmp_path / "r.xlsx")


@pytest.mark.parametrize(
    ("content", "ids"),
    [
        ("007\nToy Story\n\n5\n", ["007", "Toy Story", "5"]),
        ("\ufeffitem_id\r\n1\r\n", ["1"]),
        ("item\n", []),
        ("1,2,3\n", ["1", "2", "3"]),
        ("sku,stock\nA,1\nB,2\n", ["A", "B"]),
        ("Allowed in May\n\nuser,item\nnew,A\nold,B\n", ["A"]),
    ],
)
def test_files_of_ids(tmp_path, content, ids):
    model = broaden.fit(
        {"user": [1] * 8, "item": ["007", "Toy Story", "5", "1", "2", "3", "A", "B"]}, "popular"
    )
    assert sorted(model.recommend("new", allow=saved(tmp_path, content))["item"].to_pylist()) == sorted(ids)


def test_files_are_read_and_written_without_loading_pandas(tmp_path):
    script = """
import sys
from broaden.io.demo import demo_tables
from broaden.io.interactions import read_dataset
from broaden.io.writing import write_table
for table, name in zip(demo_tables(), ("r.parquet", "i.csv")):
    write_table(table, name)
from broaden.io.conditions import matching
matching(read_dataset("r.parquet", "i.csv").catalogue, ["genres=Drama", "price<9"], [])
sys.exit("pandas" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0


def test_quotes_escaped_with_backslashes(tmp_path):
    path = saved(tmp_path, '"user";"item";"rating"\n"1";"nail 5\\"";"4"\n"1";"b";"2"\n')
    assert entries(read(path), "ratings") == {(1, 'nail 5"'): 4, (1, "b"): 2}


def test_more_containers(tmp_path):
    table = pa.Table.from_pylist(RECORDS)
    with pa.ipc.new_stream(tmp_path / "r.arrows", table.schema) as writer:
        writer.write_table(table)
    assert_clean(tmp_path / "r.arrows")
    assert_clean(saved(tmp_path, bz2.compress(text().encode(), 3)))
    long_cell = '"' + 'so, ""so"" ' * 20_000 + '"'
    assert_clean(saved(tmp_path, text(rows=[[*HEADER, "remark"], *([*row, long_cell] for row in ROWS)])))


def test_nested_fields_are_columns(tmp_path):
    nested = [
        {
            "who": {"user": r["user"]},
            "data": {"item": {"id": r["item"]}, "rating": r["rating"]},
            "time": r["time"],
        }
        for r in RECORDS
    ]
    pq.write_table(pa.Table.from_pylist(nested), tmp_path / "r.parquet")
    lines = saved(tmp_path, "\n".join(map(json.dumps, nested)))
    for source in (nested, lines, tmp_path / "r.parquet", pa.Table.from_pylist(nested)):
        assert_clean(source)
        assert_clean(source, item_column="data.item.id")


def test_sparse_matrices(tmp_path):
    matrix = scipy.sparse.csr_array([[0, 4, 1], [5, 0, 0]])
    scipy.sparse.save_npz(tmp_path / "m.npz", matrix)
    scipy.io.mmwrite(tmp_path / "m.mtx", matrix)
    for source in (matrix, matrix.tolil(), tmp_path / "m.npz"):
        assert entries(read(source), "ratings") == {(0, 1): 4, (0, 2): 1, (1, 0): 5}
    assert entries(read(tmp_path / "m.mtx"), "ratings") == {(1, 2): 4, (1, 3): 1, (2, 1): 5}


@pytest.mark.parametrize(
    ("separator", "rows"),
    [
        (" ", [[1, 40, 41, 42], [2, 41]]),
        (" ", [[1, 40, 41, 42], [2, 43, 41, 44]]),
        ("\t", [[1, 1, 2, 3], [2, 2], [3], [4, 3, 4]]),
        (",", [["ann", "fig", "nut", "rye"], ["bob", "fig"], ["cy", "nut", "oat"]]),
    ],
)
def test_a_user_and_their_items_on_each_line(tmp_path, separator, rows):
    data = read(saved(tmp_path, text(separator, rows)))
    assert entries(data) == {(user, item): 1 for user, *items in rows for item in items}


def test_a_table_with_one_row_a_user_is_still_a_table(tmp_path):
    assert entries(read(saved(tmp_path, "1 40 5 100\n2 41 2 200\n")), "ratings") == {(1, 40): 5, (2, 41): 2}
    counts = "".join(f"{n % 300} {n // 300 + 10} {20 + n % 7} 33\n" for n in range(600))
    assert len(read(saved(tmp_path, counts)).items) == 2


def test_folders_with_a_missing_key_or_a_transaction_log(tmp_path):
    pq.write_to_dataset(pa.table({"user": ["a", None], "item": [1, 2]}), tmp_path, partition_cols=["user"])
    assert entries(read(tmp_path)) == {("a", 1): 1}
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match=r"Delta Lake.*pass the data frame"):
        read(tmp_path)


def test_unusual_types(tmp_path):
    wide = pl.DataFrame({"user": [3], "item": [2**100]}, dict.fromkeys(["user", "item"], pl.Int128))
    assert entries(read(wide)) == {(3, str(2**100)): 1}
    assert entries(read({"user": np.array([3], ">i8"), "item": np.array([4], ">u2")})) == {(3, 4): 1}
    frame = pd.DataFrame({"user": [1], "item": [1], "date": pd.PeriodIndex(["1971-01"], freq="M")})
    frame.to_parquet(tmp_path / "p.parquet")
    for source in (frame, tmp_path / "p.parquet"):
        assert read(source).histories.times.tolist() == [365 * 86400]


@pytest.mark.parametrize("last", ['office:value-type="float" office:value="1"', ""])
def test_repeated_cells_in_an_ods_file_count_unless_they_are_empty(tmp_path, last):
    cell = '<table:table-cell office:value-type="float" office:value="{}"/>'
    rows = (
        f"<table:table-row>{cell.format(1)}{cell.format(2)}</table:table-row>"
        '<table:table-row table:number-rows-repeated="900000">'
        f'<table:table-cell table:number-columns-repeated="200" {last}/></table:table-row>'
    )
    with zipfile.ZipFile(tmp_path / "r.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<x><table:table table:name="A">{rows}</table:table></x>')
    if not last:
        assert entries(read(tmp_path / "r.ods")) == {(1, 2): 1}
        return
    with pytest.raises(InputError, match="spans more than the limit"):
        read(tmp_path / "r.ods")


def test_a_parquet_file_that_cannot_fit_is_refused_from_its_metadata(tmp_path, monkeypatch):
    pq.write_table(
        pa.table({"user": np.ones(10**5, int), "item": np.ones(10**5, int)}), tmp_path / "r.parquet"
    )
    monkeypatch.setattr("broaden._numeric.machine.total_memory", lambda: 10**6)
    with pytest.raises(InputError, match=r"100,000 rows needs about .* GB of memory, and .* can be used"):
        read(tmp_path / "r.parquet")


@pytest.mark.parametrize(
    "titles", [['"Up" again', "b", 'c"'], ['"Open', "b", 'closed"'], ['"Open', "b", "c"]]
)
def test_tabs_with_quotes_that_are_only_text(tmp_path, titles):
    path = saved(tmp_path, text("\t", [["item", "title"], *enumerate(titles)]))
    assert read_table(path)["title"].to_pylist() == titles


@pytest.mark.parametrize(
    "content",
    [
        '// exported\n{"user": 1, "item": 5}\n{"user": 2, "item": 6}\n',
        '# exported\n[\n  // first\n  {"user": 1, "item": 5},\n  {"user": 2, "item": 6}\n]',
        '{"hits": {"hits": [{"_source": {"user": 1, "item": 5}}, {"_source": {"user": 2, "item": 6}}]}}',
        '{"user": {"$oid": 1}, "item": {"$oid": 5}}\n{"user": {"$oid": 2}, "item": {"$oid": 6}}\n',
    ],
)
def test_json_as_databases_and_people_write_it(tmp_path, content):
    assert entries(read(saved(tmp_path, content))) == {(1, 5): 1, (2, 6): 1}


def test_a_ragged_log_is_not_taken_for_lists_of_items(tmp_path):
    with pytest.raises(InputError, match="row 3: 4 cells"):
        read(saved(tmp_path, "u1,i1,5\nu2,i2\nu3,i3,4,1700000000\n"))
