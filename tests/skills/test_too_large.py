"""The scripts say what to do with more than they can take."""

import pandas as pd
import pytest


def test_a_table_a_chart_and_a_sheet_past_their_limits_get_a_remedy(toolbox, tmp_path, monkeypatch):
    from deliverables import charts, grid, workbook
    from deliverables.command import InputError

    with (tmp_path / "a.csv").open("wb") as sparse:
        sparse.truncate(25 * 2**20 + 1)
    with pytest.raises(InputError, match=r"over 25 MB\. Use pandas"):
        grid.read_grid(tmp_path / "a.csv", None, None, None)

    for frame in (pd.DataFrame({"a": range(61)}), pd.DataFrame([range(9)])):
        with pytest.raises(InputError, match="8 series and 60 bars"):
            charts.draw_chart(tmp_path / "a.png", frame, "Title")

    monkeypatch.setattr(workbook, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="more rows than Excel holds"):
        workbook.write_workbook(tmp_path / "a.xlsx", {"Rows": pd.DataFrame({"a": range(3)})})


async def test_a_deck_past_its_limit_is_not_made(run, folder):
    (folder / "long.md").write_text("# Title\n" + "\n## Slide\n" * 200)
    said = await run("python $SKILLS/slide-creation/scripts/deck.py long.md long.pptx", exit_code=1)
    assert "200 slides at most" in said and not (folder / "long.pptx").exists()
