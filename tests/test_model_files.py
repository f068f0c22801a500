import json
import pickle
import zipfile

import numpy as np
import pytest
from damage import members_of, rewritten
from make_fixtures import FIXTURES, ROWS, outputs
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import halfseen
from halfseen import datasets, uplift
from halfseen.archive import FORMAT_VERSION
from halfseen.errors import ModelFileError
from halfseen.loading import KINDS

SAVED = sorted(FIXTURES.glob("format-*/*.halfseen"))
NEWEST = FIXTURES / f"format-{FORMAT_VERSION}"
EXAMPLE = NEWEST / "TwoModel.halfseen"
every_fixture = pytest.mark.parametrize(
    "path", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}"
)


@every_fixture
def test_released_files_still_open(path):
    assert_allclose(outputs(halfseen.load(path)), json.loads(path.with_suffix(".json").read_text()))


def test_every_version_and_kind_has_a_fixture():
    assert {path.parent.name for path in SAVED} == {
        f"format-{v + 1}" for v in range(FORMAT_VERSION)
    }
    assert {path.stem for path in NEWEST.glob("*.halfseen")} >= set(KINDS)


def test_a_file_holds_no_training_rows(tmp_path):
    sizes = []
    for n in (500, 50_000):
        data = datasets.make_uplift(n)
        uplift.CoTraining(n_rounds=3).fit(data.X, data.y, data.treatment).save(tmp_path / "m")
        sizes.append(sum(map(len, members_of(tmp_path / "m").values())))
    assert abs(sizes[1] - sizes[0]) < 100


def test_a_foreign_learner_needs_pickle(trial, tmp_path):
    model = uplift.TwoModel(LogisticRegression()).fit(*trial)
    with pytest.raises(ModelFileError, match="LogisticRegression.*pickle"):
        model.save(tmp_path / "m")
    assert not list(tmp_path.iterdir())
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(ROWS), model.predict(ROWS))


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    (tmp_path / "m").write_text("old")
    monkeypatch.setattr(zipfile.ZipFile, "writestr", full_disk)
    with pytest.raises(OSError, match="No space"):
        halfseen.load(EXAMPLE).save(tmp_path / "m")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("m", "old")]


@pytest.mark.parametrize(
    "note", [np.nan, np.array([np.nan]), np.array(["text"]), {"$array": "x"}, {(1, 2): 3}]
)
def test_a_file_that_would_not_open_is_never_written(note, tmp_path):
    model = halfseen.load(EXAMPLE)
    model.notes_["note"] = note
    with pytest.raises(ModelFileError, match="cannot hold.*pickle"):
        model.save(tmp_path / "m")
    assert not list(tmp_path.iterdir())


def test_a_model_past_the_limit_is_never_written(tmp_path, monkeypatch):
    model = halfseen.load(EXAMPLE)
    monkeypatch.setattr("halfseen.archive.MOST_BYTES", 1000)
    with pytest.raises(ModelFileError, match="cannot hold.*limit"):
        model.save(tmp_path / "m")


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    members = members_of(EXAMPLE)
    members["model.json"] = json.dumps({"format": "halfseen-model", "version": FORMAT_VERSION + 1})
    with pytest.raises(ModelFileError, match="newer halfseen.*Upgrade"):
        halfseen.load(rewritten(tmp_path, members))
