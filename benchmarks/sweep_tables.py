"""The sweep's results as Markdown."""

from common import header, row
from sweep_inputs import INPUTS, LARGER, SMALLER

MOST_TIME_GROWTH, MOST_MEMORY_GROWTH = 15, 11
NOTICEABLE_SECONDS, SAME_ERROR = 0.1, 1.1


def print_tables(subjects, results):
    """``results`` holds a record for each (subject, input) that has been measured."""
    for table in dict.fromkeys(subject.table for subject in subjects):
        found = {
            subject.name: cells
            for subject in subjects
            if subject.table == table
            and (
                cells := {
                    k: results[subject.name, k] for k in INPUTS if (subject.name, k) in results
                }
            )
        }
        if found:
            _print_table(table, found)
    for (name, column), record in results.items():
        if "error" in record["ours"] and any(name == subject.name for subject in subjects):
            print(f"\n{name} failed on {column}: {' '.join(record['ours']['error'].split())}")


def _print_table(title, found):
    columns = [k for k in INPUTS if k != SMALLER and any(k in cells for cells in found.values())]
    lines = [(title, *columns, "growth: time, memory", "peer")]
    for name, cells in found.items():
        shown = [_text_in(cells, column) for column in columns]
        fastest = filter(None, map(fastest_peer, cells.values()))
        libraries = dict.fromkeys(peer.split(",")[0] for peer, _ in fastest)
        lines.append((f"`{name}`", *shown, _growth(cells), ", ".join(libraries)))
    filled = [column for column in zip(*lines, strict=True) if any(column[1:])]
    names, *lines = zip(*filled, strict=True)
    header(*names)
    for line in lines:
        row(*line)


def _text_in(cells, column):
    if column not in cells:
        return ""
    is_left_out = column == LARGER and not cells[column]["peers"] and SMALLER in cells
    earlier = _comparison(cells[SMALLER]) if is_left_out else ""
    return cell_text(cells[column]) + (f" ({earlier} at {SMALLER})" if earlier else "")


def fastest_peer(record):
    """The name and result of the fastest peer that did not fail, or None."""
    ran = [(name, each) for name, each in record["peers"].items() if "seconds" in each]
    return min(ran, key=lambda pair: (pair[1]["seconds"], "stopped" in pair[1]), default=None)


def cell_text(record):
    ours = record["ours"]
    if "error" in ours:
        return "**fails**"
    time = ">" * ("stopped" in ours) + _duration(ours["seconds"])
    return f"{time} ({comparison})" if (comparison := _comparison(record)) else time


def _comparison(record):
    if (fastest := fastest_peer(record)) is None or "error" in record["ours"]:
        return "peer fails" if record["peers"] and fastest is None else ""
    ours, peer = record["ours"], fastest[1]
    if "stopped" in ours and "stopped" in peer:
        return "peer too"
    ratio = peer["seconds"] / ours["seconds"]
    bound = ">" * ("stopped" in peer) + "<" * ("stopped" in ours)
    text, is_slower = f"{bound}{_figure(ratio)}x", ratio < 1 and bound != ">"
    if is_slower and ours.get("rmse") and peer.get("rmse"):
        worse = peer["rmse"] / ours["rmse"]
        text, is_slower = f"{text} at {_figure(worse)}x the error", worse < SAME_ERROR
    return _marked(text, is_slower and ours["seconds"] > NOTICEABLE_SECONDS)


def _growth(cells):
    small, large = (cells.get(size, {}).get("ours", {}) for size in (SMALLER, LARGER))
    if "bytes" not in small or "seconds" not in large:
        return ""
    time = large["seconds"] / small["seconds"]
    text = _marked(">" * ("stopped" in large) + f"{time:.1f}x", time > MOST_TIME_GROWTH)
    if "stopped" in large:
        return text
    memory = large["bytes"] / max(small["bytes"], 1)
    return f"{text}, {_marked(f'{memory:.1f}x', memory > MOST_MEMORY_GROWTH)}"


def _marked(text, is_miss):
    return f"**{text}**" if is_miss else text


def _duration(value):
    return f"{_figure(value)} s" if value >= 0.9995 else f"{_figure(1000 * value)} ms"


def _figure(value):
    return f"{value:,.0f}" if value >= 9.95 else f"{value:.2g}"
