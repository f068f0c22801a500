"""Compiled kernels are kept between processes, and never outlive their sources."""

import importlib
import sys

from halfseen._engines.trees.kernels.sources import sources

TOY = {
    "__init__": "",
    "helper": (
        "from halfseen._engines.trees.kernels import compiled\n"
        "from toy import (\n    constants,\n)\n"
        "@compiled\ndef step(x):\n    return x + constants.STEP\n"
    ),
    "top": (
        "from halfseen._engines.trees.kernels import kernel\n"
        "from toy.helper import step\n"
        "@kernel('i8(i8)')\ndef run(x):\n    return step(x)\n"
    ),
}


def test_a_change_two_files_away_is_compiled_and_no_change_is_not(tmp_path, monkeypatch, capsys):
    (tmp_path / "toy").mkdir()
    monkeypatch.syspath_prepend(tmp_path)

    def installed(step):
        for name, text in (TOY | {"constants": f"STEP = {step}"}).items():
            if name == "constants" or not (tmp_path / "toy" / f"{name}.py").exists():
                (tmp_path / "toy" / f"{name}.py").write_text(text)
        importlib.invalidate_caches()
        monkeypatch.setattr("halfseen._engines.trees.kernels._Notice.is_given", False)
        run = importlib.import_module("toy.top").run
        found = run(0), bool(run.dispatcher.stats.cache_hits)
        assert ("an engine on its first use" in capsys.readouterr().err) != found[1]
        for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
            del sys.modules[name]
        return found

    assert [installed(1), installed(1), installed(20)] == [(1, False), (1, True), (20, False)]


def test_the_tree_kernels_depend_on_their_constants_and_instructions():
    from halfseen._engines.trees.kernels import team

    needed = (
        "task_queue",
        "workspace",
        "kernels",
        "kernels.machine",
        "kernels.rows",
        "kernels.splits",
    )
    assert {f"halfseen._engines.trees.{name}" for name in needed} <= set(sources(team))
