import shutil

import pytest

from benchmarks import ROOT, summary, tables
from benchmarks.tables import format_table, parse_table, read_table, write_table


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A copy of README.md and the pages in docs/, which `tables` then uses."""
    (tmp_path / "docs").mkdir()
    for path in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        shutil.copy(path, tmp_path / path.relative_to(ROOT))
    monkeypatch.setattr(tables, "ROOT", tmp_path)
    return tmp_path


def set_cell(marker, row_filter, column, value):
    rows = parse_table(read_table(marker))
    (row,) = [row for row in rows if row_filter.items() <= row.items()]
    row[column] = value
    write_table(marker, format_table(list(row), [row.values() for row in rows]))


def get_summary_cells(measure, data):
    """pupilserve's figure, the best baseline's and its name."""
    rows = [list(row.values()) for row in parse_table(read_table(summary.MARKER))]
    (row,) = [row for row in rows if row[0].startswith(measure) and data in row[1]]
    return row[2:]


def test_readme_matches_the_tables_in_docs():
    assert read_table(summary.MARKER) == summary.create_summary(), "run `python -m benchmarks`"


def test_summary_has_one_figure_per_cell_and_rendered_results_last():
    rows = parse_table(summary.create_summary())
    assert all(float(row["pupilserve"]) >= 0 and float(row["Best baseline"]) >= 0 for row in rows)
    is_rendered = [row["Data"] == summary.RENDERED for row in rows]
    assert is_rendered == sorted(is_rendered)
    assert set(is_rendered) == {False, True}


def test_summary_selects_the_most_accurate_baseline(root):
    column = "Within 5 px (%, 95% CI)"
    set_cell("eyes", {"Data set": "mrl", "System": "pupilserve"}, column, "9.0 (1.0 to 20.0)")
    set_cell("eyes", {"Data set": "mrl", "System": "PuRe, tuned"}, column, "100.0 (99.0 to 100.0)")
    summary.update_summary()
    assert get_summary_cells("Pupils within 5 px", "mrl") == ["9.0", "100.0", "PuRe, tuned"]


def test_summary_selects_the_fastest_baseline(root):
    for system, time_us in (("pupilserve", "50"), ("PuReST", "10,000"), ("Pupil Labs 2D", "2,000")):
        set_cell("video-speed", {"Video": "teyed"}, f"{system} (µs)", time_us)
    summary.update_summary()
    cells = get_summary_cells("CPU time per tracked eye frame", "teyed")
    assert cells == ["0.050", "2.000", "Pupil Labs 2D"]


def test_summary_excludes_baselines_that_use_pupilserve(root):
    system = "pupilserve's ellipses with pye3d, tuned"
    set_cell("gaze-rendered", {"System": system}, "Gaze error (°)", "0.00 (0.00)")
    summary.update_summary()
    assert get_summary_cells("Gaze error (°)", "Rendered")[2].startswith("Pupil Labs 2D")


@pytest.mark.parametrize("old_table", ["", "old\n\ntables\n"])
def test_write_table_changes_only_its_own_block(root, old_table):
    page = "text\n<!-- a -->\n{}<!-- end -->\ntext\n<!-- a-b -->\nother\n<!-- end -->\n"
    path = root / "docs/example.md"
    path.write_text(page.format(old_table))
    write_table("a", format_table(["x", "y"], [[1, ""]]))
    assert path.read_text() == page.format("| x | y |\n| --- | --- |\n| 1 |  |\n")


@pytest.mark.parametrize("table_count", [0, 2])
def test_marker_must_occur_once(root, table_count):
    (root / "docs/example.md").write_text("<!-- a -->\n<!-- end -->\n" * table_count)
    with pytest.raises(LookupError, match=f"{table_count} tables with marker='a'"):
        write_table("a", "")
