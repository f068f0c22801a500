"""A DuckDB connection with a scratch folder, whose failures are told in the user's terms."""

from __future__ import annotations

import re
import secrets
import shutil
import tempfile
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, TypeVar

import duckdb

from halfseen._parallel.partitions import _cores
from halfseen.errors import InputError, full_disk

Result = TypeVar("Result")
_SETTINGS: Any = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "enable_external_file_cache": False,  # the system caches files already
    "preserve_insertion_order": True,  # by which a text file's rows are numbered as they load
}
# These turn a long IN list, or a LIMIT, into a join, which returns rows in any order.
_JOINING_OPTIMIZERS = {"in_clause", "late_materialization"}
_OPEN_QUOTE = re.compile(r"Line: (\d+)\n.*?unterminated quote", re.DOTALL)
_RAGGED = re.compile(r"Line: (\d+)\n.*?Expected Number of Columns: (\d+) Found: (\d+)", re.DOTALL)


class Database:
    """Runs the queries on one file.

    Attributes
    ----------
    title : what messages call the file
    scratch : a folder that lasts until ``close()``
    """

    def __init__(self, title: str) -> None:
        self.title = title
        self.scratch = Path(tempfile.gettempdir(), f"halfseen-{secrets.token_hex(8)}")
        own = {"temp_directory": str(self.scratch / "spill"), "threads": _cores()}
        self._connection = duckdb.connect(config=own | _SETTINGS)
        self._worker = ThreadPoolExecutor(1)
        # Its removal is arranged before the folder exists, so that no interrupt falls between.
        self.close = weakref.finalize(self, _close, self._connection, self._worker, self.scratch)
        self.scratch.mkdir(mode=0o700)
        # Prefetching would hold a whole row group, which can be gigabytes.
        self._run("SET disable_parquet_prefetching = true; SET parquet_metadata_cache = true")
        self._run("SET enable_progress_bar = false")
        known = {name for (name,) in self._run("SELECT name FROM duckdb_optimizers()")}
        self._run(f"SET disabled_optimizers = '{','.join(known & _JOINING_OPTIMIZERS)}'")

    def _run(self, sql: str, parameters: Any = None) -> list[Any]:
        return self._call(lambda: self._connection.execute(sql, parameters).fetchall())

    def _call(self, job: Callable[[], Result]) -> Result:
        """Do the job in another thread, since signals are handled in the main one.

        DuckDB would replace the KeyboardInterrupt or SystemExit of a handler by its own error.
        """
        if not self.close.alive:
            raise InputError(f"{self.title} has been closed.", "Open it again.")
        running = self._worker.submit(job)
        try:
            return running.result()
        except (duckdb.Error, OSError) as error:  # the latter from Arrow's stream
            raise self._explained(str(error)) from None
        finally:
            while not running.done():
                self._connection.interrupt()
                wait([running], timeout=0.05)

    def _explained(self, error: str) -> Exception:
        if "Out of Memory" in error:
            cause = f"There is not enough memory to read {self.title}."
            return InputError(cause, "Save it as Parquet with just the columns needed.")
        if "No space left" in error:
            return full_disk()
        if ragged := _RAGGED.search(error):
            line, expected, found = map(int, ragged.groups())
            return InputError(
                f"Line {line} of {self.title} has {'more' if found > expected else 'fewer'} cells "
                f"than the {expected} of its header.",
                "Mend that line, or remove it if it is a note. If another table starts there, "
                "give each a file of its own. --header-row N skips the lines above a header.",
            )
        if quote := _OPEN_QUOTE.search(error):
            return InputError(
                f"A cell in line {quote[1]} of {self.title} starts with a quote, and does not end "
                "with one.",
                "Close it, and double any quote inside it.",
            )
        # DuckDB's account of what is wrong, without its advice on options that we lack.
        lines = error.split("\n\n")[0].split("Possible")[0].splitlines()
        gist = " ".join(line.strip()[:200] for line in lines[:3])
        gist = gist.removeprefix("Invalid Input Error: ").rstrip(".")
        return InputError(f"{self.title} cannot be read: {gist}.", "Mend it, or export it again.")


def _close(connection: Any, worker: ThreadPoolExecutor, scratch: Path) -> None:
    try:
        worker.shutdown(wait=False)
        connection.close()
        shutil.rmtree(scratch, ignore_errors=True)
    except BaseException:  # an interrupt here must not leave a copy of the input either
        shutil.rmtree(scratch, ignore_errors=True)
        raise
