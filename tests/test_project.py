"""The package, the notebooks and the manual, as a user gets them."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import rbm_widgets as rw
from rbm_widgets.settings import SETTINGS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
REPORT_MODELS = """
import gc, json, numpy
models = [x for x in gc.get_objects() if isinstance(x, rw.models.Model) and not x.store.is_empty]
print(json.dumps({
    "statuses": [trainer.status for trainer in rw.Trainer.open_trainers],
    "step_counts": [model.read_snapshot().step_count for model in models],
    "is_finite": all(numpy.isfinite(x).all() for m in models for x in m.parameters.values()),
}))
"""


def test_wheel_builds_without_node_or_a_compiler_and_works_outside_the_checkout(tmp_path):
    bare = {**os.environ, "PATH": "", "PYTHONPATH": str(tmp_path / "site")}
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT],
        env=bare,
        check=True,
    )
    zipfile.ZipFile(next(tmp_path.glob("*-py3-none-any.whl"))).extractall(tmp_path / "site")
    script = (
        "import rbm_widgets as rw;"
        "trainer = rw.Trainer(rw.RBM(8), rw.datasets.load_digits().x);"
        "trainer.step(3);"
        "print(rw.widgets.assets.ASSET_DIRECTORY, trainer.status)"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env=bare, cwd=tmp_path, text=True
    )
    assert printed.split() == [str(tmp_path / "site/rbm_widgets/js"), "paused"]


def test_cpu_back_end_runs_on_generic_processor():
    tests = [
        "tests/engine/test_backend.py",
        "-k",
        "shape4 or route or elementary or noise or threads",
    ]
    environment = {**os.environ, "RBM_WIDGETS_CPU": "generic"}
    assert (
        subprocess.run(
            [sys.executable, "-m", "pytest", "-q", *tests], env=environment, cwd=ROOT
        ).returncode
        == 0
    )


def test_layouts_for_wide_registers_give_the_same_results_on_any_processor():
    script = (
        "import pytest; from rbm_widgets.backend.cpu import loops, routines\n"
        "from rbm_widgets.backend.cpu.product import dense, tile\n"
        "for each in loops, routines, dense, tile: each.has_wide_registers = lambda: True\n"
        "exit(pytest.main(['-q', 'tests/engine/test_backend.py', '-k', 'product or threads']))"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_notebook_executes_and_stores_static_image(path, tmp_path):
    notebook = nbformat.read(shutil.copy(path, tmp_path), as_version=4)
    NotebookClient(notebook, store_widget_state=False).execute(cwd=tmp_path)
    outputs = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])
    ]
    static_images = [data["text/plain"] for data in outputs if "image/png" in data]
    assert any(text.startswith(("paused", "finished")) for text in static_images)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.name)
def test_notebook_is_readable_without_kernel(path):
    text = path.read_text()
    assert ("image/png" in text, "vnd.jupyter.widget" in text) == (True, False)
    assert len(text) < 200_000
    assert nbformat.reads(text, 4).cells[-1].source.count("## Things to try") == 1


def test_manual_builds_in_strict_mode(tmp_path):
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "-d", tmp_path], cwd=ROOT, check=True)
    assert "pseudo_likelihood" in (tmp_path / "api/index.html").read_text()


def test_damaged_or_unwritable_kernel_cache_changes_no_result(tmp_path):
    def train_with_cache(directory):
        script = (
            "import rbm_widgets as rw; model = rw.RBM(1, seed=0, device='cpu');"
            "print(model.fit([[1]], steps=1, sampler='cd', progress=False).weights)"
        )
        environment = {**os.environ, "RBM_WIDGETS_CACHE": str(directory)}
        return subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=ROOT)

    first = train_with_cache(tmp_path)
    entries = [path for path in tmp_path.rglob("*") if path.is_file()]
    for path in entries[::2]:
        path.write_bytes(path.read_bytes()[:-9])
    assert train_with_cache(tmp_path) == train_with_cache(entries[0]) == first


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda page: page.name
)
def test_examples_of_a_page_train_finite_models(page, tmp_path):
    """Each page has its own process, since examples register classes."""
    blocks = re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    script = re.sub(r"^%.*", "", "".join(blocks), flags=re.MULTILINE) + REPORT_MODELS
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    report = json.loads(output.splitlines()[-1])
    assert "failed" not in report["statuses"]
    assert max(report["step_counts"]) > 0
    assert report["is_finite"]


def test_settings_table_matches_definitions():
    rows = []
    for name, setting in SETTINGS.items():
        default = setting.unset or f"`{getattr(rw.Settings, name)!r}`"
        rows.append(f"| `{name}` | {default} | {setting.kind} | {setting.doc} |")
    table = "\n".join(rows)
    assert table in (ROOT / "docs/settings.md").read_text(), f"The table should read:\n{table}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
