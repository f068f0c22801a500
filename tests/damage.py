"""Ways to damage a model file that leave its zip valid, so that no checksum gives them away."""

import io
import json
import zipfile

import numpy as np

DOCUMENT = "model.json"
GONE = object()
WRONG_VALUES = (GONE, None, True, "x", -7, 0, 0.5, 10**12, 10**400, 1e308, [], {}, [[1]], {"a": 1})


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewritten(folder, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(folder / "changed", "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return folder / "changed"


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def places(node, route=()):
    """Each value's container, its key there, and the keys that lead to it."""
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key, (*route, key)
        if isinstance(node[key], dict | list):
            yield from places(node[key], (*route, key))


def wrong_values(value):
    yield from WRONG_VALUES
    if isinstance(value, list) and value:
        yield from (value[:-1], value + value[-1:], value[::-1], value[:1] * len(value))
    elif isinstance(value, int | float):
        yield from (value + 1, -value)


def wrong_arrays(array):
    yield from (array[:-1], array[..., :-1], array[:0], array[None], array.ravel(), array[::-1])
    yield from (np.concatenate([array, array]), array.T.copy(), np.zeros((), array.dtype))
    yield from (np.zeros_like(array), np.ones_like(array), np.empty((10**9, 0), array.dtype))
    with np.errstate(all="ignore"):
        yield from (array.astype(kind) for kind in "?Bifd" if kind != array.dtype)
    if array.size and array.dtype != bool:
        bounds = (np.finfo if array.dtype.kind == "f" else np.iinfo)(array.dtype)
        yield from (np.full_like(array, bounds.max), array + 1, 0 - array)
        for position, value in ((0, bounds.max), (-1, bounds.min), (-1, bounds.max)):
            changed = array.copy()
            changed.flat[position] = value
            yield changed


def mutations(members):
    """Each place's route, with a function that lists (wrong value, members) for that place."""
    document = json.loads(members[DOCUMENT])

    def of_document(node, key):
        original = node.copy()
        for value in list(wrong_values(node[key])):
            if value is GONE:
                del node[key]
            else:
                node[key] = value
            text = json.dumps(document)
            node.clear()
            (node.update if isinstance(node, dict) else node.extend)(original)
            yield value, members | {DOCUMENT: text}

    def of_array(name):
        for array in wrong_arrays(np.load(io.BytesIO(members[name]))):
            yield array, members | {name: npy(array)}

    for node, key, route in list(places(document)):
        yield route, of_array(node[key]) if key == "$array" else of_document(node, key)
