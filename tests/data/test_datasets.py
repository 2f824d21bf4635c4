"""Named data sets, from a local server and from the real files."""

import hashlib
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from support.data_views import entries, read, saved

from broaden import InputError, load_dataset
from broaden.io.conditions import matching
from broaden.io.named import DATASETS


@pytest.fixture
def owner(tmp_path, monkeypatch):
    """A folder that a local server offers in place of GroupLens."""
    served = tmp_path / "served"
    served.mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/ml-1m.zip"
    monkeypatch.setitem(DATASETS, "ml-1m", replace(DATASETS["ml-1m"], url=url))
    monkeypatch.setenv("BROADEN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("BROADEN_DATA", raising=False)
    monkeypatch.chdir(tmp_path)
    yield served
    server.shutdown()
    server.server_close()


def test_a_name_downloads_once_and_shows_its_terms(owner, caplog, monkeypatch):
    with zipfile.ZipFile(owner / "ml-1m.zip", "w") as archive:
        archive.writestr("ml-1m/ratings.dat", "1::2::5::9\n")
        archive.writestr("ml-1m/movies.dat", "2::Odd Heron::Drama\n")
    with pytest.raises(InputError, match=r"another checksum.* put ratings\.dat"):
        read("ml-1m")
    checksum = f"sha256:{hashlib.sha256((owner / 'ml-1m.zip').read_bytes()).hexdigest()}"
    monkeypatch.setitem(DATASETS, "ml-1m", replace(DATASETS["ml-1m"], checksum=checksum))
    assert read("ml-1m").catalogue.titles([0]) == ["Odd Heron"]
    assert "for research" in caplog.text
    (owner / "ml-1m.zip").unlink()
    assert entries(load_dataset("ml-1m"), "ratings") == {(1, 2): 5}


@pytest.mark.parametrize("reply", [None, "<html>Moved</html>"])
def test_a_failed_download_caches_nothing(owner, tmp_path, reply):
    if reply:
        saved(owner, reply, "ml-1m.zip")
    with pytest.raises(InputError, match=r"could not download .* put ratings.dat and movies.dat in"):
        load_dataset("ml-1m")
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_file_of_that_name_comes_first(owner, tmp_path):
    saved(tmp_path, "user,item\n1,mine\n", "ml-1m")
    assert entries(read("ml-1m")) == {(1, "mine"): 1}


def test_unknown_names_and_empty_folders(tmp_path):
    with pytest.raises(InputError, match="choose from ml-100k"):
        load_dataset("netflix")
    with pytest.raises(InputError, match=r"no u\.data and u\.item"):
        load_dataset("ml-100k", tmp_path)


def shape(data):
    return len(data.histories.items), len(data.users), len(np.unique(data.histories.items))


@pytest.mark.parametrize(
    ("name", "expected", "scale"),
    [
        ("ml-100k", (100_000, 943, 1682), (1, 5)),
        ("ml-1m", (1_000_209, 6040, 3706), (1, 5)),
        ("ml-latest-small", (100_836, 610, 9724), (0.5, 5)),
        ("jester", (616_912, 24_938, 100), (-9.95, 10)),
        # Three ISBNs differ from others only by a leading space.
        ("book-crossing", (1_149_777, 105_283, 340_547 - 3), (1, 10)),
    ],
)
def test_real_named_sets(real_data, name, expected, scale):
    data = load_dataset(name, real_data)
    assert shape(data) == expected
    assert data.feedback.scale == pytest.approx(scale)
    if name.startswith("ml-"):
        toy_story = data.items.positions([1])
        assert data.catalogue.titles(toy_story) == ["Toy Story (1995)"]
        assert matching(data.catalogue, "genres=Animation", [])[toy_story]
        assert any("Misérables" in title for title in data.catalogue.text())
    if name == "book-crossing":
        assert (data.histories.weights[np.isnan(data.histories.ratings)] == 1).all()


def test_the_checksum_is_that_of_the_real_jester_file(real_data):
    digest = hashlib.sha256((real_data / "jester/jester-data-3.zip").read_bytes()).hexdigest()
    assert DATASETS["jester"].checksum == f"sha256:{digest}"


def test_real_lines_of_items_and_real_zeros(real_data):
    assert shape(read(real_data / "sequences/Beauty.txt")) == (198_502, 22_363, 12_101)
    assert read(real_data / "book-crossing/BX-Book-Ratings.csv").feedback.unrated == 0


def test_real_shop_export(real_data, caplog):
    data = read(real_data / "online-retail/online_retail.csv.gz")
    assert shape(data) == (267_615, 4372, 3684)
    assert "135,080 row(s) without a user" in caplog.text
    assert data.catalogue.titles(data.items.positions(["85123A"])) == ["WHITE HANGING HEART T-LIGHT HOLDER"]
    assert data.histories.weights.min() < 0


def test_real_event_codes(real_data):
    path = real_data / "tmall/t_alibaba_data.csv"
    with pytest.raises(InputError, match="found: '0', '2', '3', '1'"):
        read(path)
    data = read(path, event_weights="0=click,1=buy,2=favourite,3=cart", half_life=30)
    assert shape(data)[1:] == (884, 9531)
    assert np.ptp(data.histories.times) == 122 * 86400


def test_real_clicks_and_tags(real_data):
    clicks = read(real_data / "globo/clicks.parquet")
    assert shape(clicks)[1:] == (322_897, 46_033)
    assert clicks.histories.times.min() == pytest.approx(1506826800, abs=1)
    assert shape(read(real_data / "ml-latest-small/tags.csv")) == (1775, 58, 1572)
