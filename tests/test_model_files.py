import contextlib
import io
import json
import pickle
import zipfile

import numpy as np
import pytest
from make_fixtures import FIXTURES, ROWS, outputs
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import halfseen
from halfseen import datasets, uplift
from halfseen.archive import FORMAT_VERSION
from halfseen.errors import InputError, ModelFileError
from halfseen.loading import KINDS

SAVED = sorted(FIXTURES.glob("format-*/*.halfseen"))
NEWEST = FIXTURES / f"format-{FORMAT_VERSION}"
EXAMPLE = NEWEST / "TwoModel.halfseen"
every_fixture = pytest.mark.parametrize(
    "path", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}"
)


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewritten(folder, members):
    with zipfile.ZipFile(folder / "changed", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return folder / "changed"


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


@every_fixture
def test_released_files_still_open(path):
    assert_allclose(outputs(halfseen.load(path)), json.loads(path.with_suffix(".json").read_text()))


def test_every_version_and_kind_has_a_fixture():
    assert {path.parent.name for path in SAVED} == {
        f"format-{v + 1}" for v in range(FORMAT_VERSION)
    }
    assert {path.stem for path in NEWEST.glob("*.halfseen")} == set(KINDS)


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


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    members = members_of(EXAMPLE)
    members["model.json"] = json.dumps({"format": "halfseen-model", "version": FORMAT_VERSION + 1})
    with pytest.raises(ModelFileError, match="newer halfseen.*Upgrade"):
        halfseen.load(rewritten(tmp_path, members))


def test_cut_or_flipped_bytes_give_an_error_or_the_same_model(tmp_path):
    content, random = EXAMPLE.read_bytes(), np.random.default_rng(0)
    expected, refused = outputs(halfseen.load(EXAMPLE)), 0
    for position in random.integers(0, len(content), 300):
        flipped = content[:position] + bytes([content[position] ^ 0x55]) + content[position + 1 :]
        for damaged in (flipped, content[:position]):
            (tmp_path / "m").write_bytes(damaged)
            try:
                assert_allclose(outputs(halfseen.load(tmp_path / "m")), expected)
            except ModelFileError:
                refused += 1
    assert refused > 400


@every_fixture
def test_a_wrong_array_is_refused(path, tmp_path):
    members = members_of(path)
    huge = npy(np.zeros(3)).replace(b"(3,), }" + b" " * 12, b"(3000000000000,), }")
    for name in members.keys() - {"model.json"}:
        array = np.load(io.BytesIO(members[name]))
        for wrong in (
            npy(np.array([print])),
            npy(np.zeros((2, 3, 5))),
            huge,
            npy(np.append(array, np.nan)),
        ):
            with pytest.raises(ModelFileError, match="damaged"):
                halfseen.load(rewritten(tmp_path, members | {name: wrong}))


@every_fixture
def test_a_wrong_value_is_refused_or_harmless(path, tmp_path):
    members, refused = members_of(path), 0
    document = json.loads(members["model.json"])

    def places(node):
        for key in list(node) if isinstance(node, dict) else range(len(node)):
            yield node, key
            if isinstance(node[key], dict | list):
                yield from places(node[key])

    for node, key in list(places(document)):
        original = node[key]
        for node[key] in (None, "x", -7, []):
            try:
                model = halfseen.load(
                    rewritten(tmp_path, members | {"model.json": json.dumps(document)})
                )
            except ModelFileError:
                refused += 1
                continue
            with contextlib.suppress(InputError):  # such as a renamed column
                assert np.isfinite(outputs(model)).all()
        node[key] = original
    assert refused > 100
