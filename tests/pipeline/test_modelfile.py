import dataclasses
import json
import pickle
import shutil
import stat
import struct

import numpy as np
import pytest
import xxhash

import broaden
from broaden import modelfile
from broaden.modelfile.schema import SCHEMA
from broaden.predictors import PREDICTORS
from broaden.variety import METHODS


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "model.broaden"
    model.save(path)
    return path


def resealed(content, change):
    """The file with its header or blobs changed, under a checksum that matches."""
    length = struct.unpack_from("<Q", content, 16)[0]
    header, blobs = json.loads(content[48 : 48 + length]), bytearray(content[48 + length :])
    change(header, blobs)
    text = json.dumps(header).encode()
    body = text + b" " * (-(48 + len(text)) % 64) + blobs
    sizes = struct.pack("<QQ", len(body) - len(blobs), 48 + len(body))
    return content[:16] + sizes + xxhash.xxh3_128_digest(body) + body


def calibration_of(header):
    return header["parts"]["calibration"]["parts"]


@pytest.mark.parametrize("mapped", [True, False])
def test_a_loaded_model_gives_the_same_lists_and_saves_the_same_file(model, saved, mapped, tmp_path):
    loaded = broaden.load(saved, mapped)
    for method in METHODS:
        settings = {"method": method, "variety": 0.5, "reach": 0.33, "explain": True, "caps": {"brand": 4}}
        assert loaded.recommend(["u1", "new"], **settings).equals(model.recommend(["u1", "new"], **settings))
    assert loaded.recommend(history=["i1"], reach=0.5).equals(model.recommend(history=["i1"], reach=0.5))
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == saved.read_bytes()


def test_a_model_survives_its_file_being_replaced(model, planted, tmp_path):
    model.save(tmp_path / "m")
    loaded = broaden.load(tmp_path / "m")
    broaden.fit(planted, "popular").save(tmp_path / "m")
    assert loaded.recommend(variety=0.3).equals(model.recommend(variety=0.3))
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


@pytest.mark.parametrize("other", ["popular", "ease"])
def test_a_model_survives_its_file_being_overwritten_in_place(model, planted, other, tmp_path):
    model.save(tmp_path / "m")
    broaden.fit(planted.slice(2000), other).save(tmp_path / "other")
    loaded = broaden.load(tmp_path / "m")
    shutil.copyfile(tmp_path / "other", tmp_path / "m")
    assert loaded.recommend(variety=0.3).equals(model.recommend(variety=0.3))


def test_a_new_file_is_private_and_an_old_one_keeps_its_mode(model, tmp_path):
    model.save(path := tmp_path / "m")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.chmod(0o640)
    model.save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_the_schema_stores_every_field_of_its_classes():
    for tag, layout in SCHEMA.items():
        if layout.build is None:
            stored = set(layout.fields)
            transient = {
                "dataset": {"log"},
                "ids": {"head"},
                "scores": {"vectors"},
                "features": {"by_user", "behaviour_axes"},
                "content-fill": {"unseen", "promotes"},
            }.get(tag, set())
            assert stored == {field.name for field in dataclasses.fields(layout.cls)} - transient, tag
    assert set(PREDICTORS.values()) <= {layout.cls for layout in SCHEMA.values()}


def test_a_model_can_be_handed_to_another_process(model):
    copy = pickle.loads(pickle.dumps(model))
    assert copy.recommend("u1", variety=0.3, reach=0.3).equals(model.recommend("u1", variety=0.3, reach=0.3))


def flipped(content, place):
    return content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]


def widen_features(header, _):
    calibration_of(header)["similarity"]["parts"]["space"]["parts"]["features"]["parts"]["width"] = 2**31


def repeat_an_item(header, blobs):
    histories = calibration_of(header)["similarity"]["parts"]["data"]["parts"]["histories"]["parts"]
    start, _ = histories["items"]["array"]
    blobs[start : start + 4] = blobs[start + 4 : start + 8]


def poison_labels(header, blobs):
    start, _ = calibration_of(header)["similarity"]["parts"]["clusters"]["parts"]["labels"]["array"]
    blobs[start : start + 4] = np.int32(10**6).tobytes()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: b"", "not a broaden model file"),
        (lambda content: pickle.dumps(print), "not a broaden model file"),
        (lambda content: content[:20], "cut short"),
        (lambda content: content[:-1], "cut short"),
        (lambda content: content + b"x", "too long"),
        (lambda content: flipped(content, 100), "altered or damaged"),
        (lambda content: flipped(content, len(content) // 2), "altered or damaged"),
        (lambda content: flipped(content, 18), "not those of a model"),
        (
            lambda content: content[:8] + struct.pack("<Q", modelfile.VERSION + 1) + content[16:],
            f"version {modelfile.VERSION + 1}.*upgrade",
        ),
        (lambda content: resealed(content, poison_labels), "clusters fields do not fit together"),
        (lambda content: resealed(content, repeat_an_item), "histories fields do not fit together"),
        (lambda content: resealed(content, widen_features), "space fields do not fit together"),
        (
            lambda content: resealed(content, lambda h, _: h.update({"class": "os.system"})),
            "not those of a model",
        ),
        (
            lambda content: resealed(content, lambda h, _: calibration_of(h)["popularity"].update(dtype="O")),
            "not of numbers",
        ),
        (
            lambda content: resealed(content, lambda h, _: calibration_of(h).update(similarity=None)),
            "calibration fields do not fit",
        ),
    ],
)
def test_a_bad_file_gets_one_named_error(saved, tmp_path, damage, message):
    (tmp_path / "bad").write_bytes(damage(saved.read_bytes()))
    with pytest.raises(broaden.ModelFileError, match=message):
        broaden.load(tmp_path / "bad")
