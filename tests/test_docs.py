"""The examples in the documentation run, each page from top to bottom."""

import re
import shlex
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").rglob("*.md"))]


def name_of(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def examples(page):
    """Python blocks, and halfseen commands. Outlines with placeholders are in text blocks."""
    found = []
    for language, code in re.findall(
        r"```(python|sh)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL
    ):
        lines = code.replace("\\\n", "").splitlines()
        commands = [shlex.split(line)[1:] for line in lines if line.startswith("halfseen ")]
        found += [code] if language == "python" else commands
    return found


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=name_of)
def test_examples_run(page, run, capsys):
    names, printed = {}, ""
    for example in examples(page):
        if isinstance(example, list):
            printed += run(*example)
        else:
            exec(compile(example, page.name, "exec"), names)
            printed += capsys.readouterr().out
    assert not re.search(r"\bnan\b", printed)


def test_the_readmes_links_lead_somewhere():
    """The strict build of the manual checks those of its own pages."""
    links = re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", README.read_text(encoding="utf-8"))
    assert links
    for file, anchor in links:
        target = ROOT / file if file else README
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=name_of)
def test_a_page_says_what_its_code_needs_beyond_a_plain_install(page):
    code = "\n".join(each for each in examples(page) if isinstance(each, str))
    needed = set(re.findall(r"^(?:import|from) (\w+)", code, re.MULTILINE))
    needed |= {"pandas"} if ".to_frame()" in code else set()
    needed -= {"halfseen", "duckdb", "matplotlib", "numpy", "pyarrow", "scipy", "sklearn"}
    for name in needed - sys.stdlib_module_names:
        assert f"pip install {name}" in page.read_text(encoding="utf-8")
