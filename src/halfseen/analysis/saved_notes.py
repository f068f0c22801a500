"""Reading a saved model's ``notes_``, which anyone may have edited."""

from collections.abc import Iterator
from contextlib import contextmanager

from halfseen._base.arrays import State
from halfseen.errors import ModelFileError


@contextmanager
def reading_notes() -> Iterator[None]:
    """Notes of the wrong shape give one error, wherever the block trips on them."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ModelFileError("The model's notes are damaged.", "Fit the model again.") from error


def saved_options(notes: State, key: str) -> dict[str, str]:
    """Options of the fit, each as it was typed."""
    with reading_notes():
        if not all(isinstance(each, str) for each in notes.get(key, {}).values()):
            raise TypeError(key)
    return dict(notes.get(key, {}))
