"""The commands and programs in the docs run, page by page, in an empty folder."""

import re
import sys

import pytest
from support import ROOT, launch

from gridfactor.cli.flags import default_text
from gridfactor.families import FAMILIES

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# CI itself runs the first two, and test_real_data.py installs the package.
ELSEWHERE = re.compile(
    r"^(scripts/(demo|test)\.sh|python3.14 -m venv|pip install|sbatch) ?.*", re.MULTILINE
)


def blocks(page):
    return re.findall(
        r"^```(sh|python|toml)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL
    )


def marks(page):
    quick = page.name in ("README.md", "input.md", "model-file.md")
    if page.name == "gpu.md":
        return [pytest.mark.gpu]
    return [] if quick else [pytest.mark.slow]


@pytest.mark.parametrize(
    "page", [pytest.param(p, id=p.name, marks=marks(p)) for p in PAGES if blocks(p)]
)
def test_the_examples_run(page, tmp_path, request):
    if folder := {"films.md": "movielens-small", "citations.md": "cora"}.get(page.name):
        for path in (request.getfixturevalue("real_data") / folder).iterdir():
            (tmp_path / path.name).symlink_to(path)
    for name in ("configs", "scripts", "slurm"):
        (tmp_path / name).symlink_to(ROOT / name)
    for language, text in blocks(page):
        if named := re.match(r"# (\S+\.(py|toml))\n", text):
            (tmp_path / named[1]).write_text(text)
        elif language == "python":
            launch(sys.executable, "-c", text, cwd=tmp_path)
        else:
            text = ELSEWHERE.sub("", text).replace("benchmark.py", "benchmark.py --smoke")
            launch("bash", "-eo", "pipefail", "-c", text, cwd=tmp_path)


def test_the_table_of_options_is_the_declaration():
    rows = [
        row.split(" | ")
        for row in (ROOT / "docs/options.md").read_text().splitlines()
        if row.startswith("| `-")
    ]
    assert {row[0].strip("| `"): row[1] for row in rows} == {
        option.flag: default_text(name, FAMILIES)
        for family in FAMILIES
        for name, option in family.declared().items()
    }


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
