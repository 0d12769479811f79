"""Charts, spreadsheets and logs, in the real sandbox."""

import gzip
import re

import openpyxl
from PIL import Image

from agent_core.common.bundled import BUNDLED_SKILLS_DIR

PLAIN_CHART = """
import warnings
import matplotlib.pyplot as plt

warnings.simplefilter("error")  # matplotlib warns of each missing glyph
plt.rcParams["font.sans-serif"] = ["SimHei"]  # as models write out of habit
for name, labels in ("one", ["华东", "华南"]), ("other", ["华南", "华东"]):
    plt.figure()
    plt.bar(labels, [-3, 5])
    plt.title("王喆的銷售額")
    plt.savefig(name, dpi=50)
"""


async def test_a_plain_matplotlib_chart_shows_chinese(run, folder):
    (folder / "plain.py").write_text(PLAIN_CHART)
    assert "findfont" not in await run("python plain.py")
    # Empty boxes would look the same in either order.
    assert Image.open(folder / "one.png").tobytes() != Image.open(folder / "other.png").tobytes()


async def test_the_skills_own_example_on_an_office_export(run, workspace):
    export = "销售明细\r\n\r\nregion;身份证号;amount\r\n华东;110101199003074518;1.480,50\r\n"
    export += "=1+1;310104198512120037;20,25\r\n华东;51010719880101567X;100\r\n合计;;1.600,75\r\n"
    (workspace.root / "uploads/sales.csv").write_bytes(export.encode("gb18030"))
    [example] = re.findall(
        r"```python\n(.*?)```", (BUNDLED_SKILLS_DIR / "data-analysis/SKILL.md").read_text(), re.DOTALL
    )

    described = await run("python $SKILLS/data-analysis/scripts/describe.py ../uploads/sales.csv")
    assert "left out row 7, a total" in described and "sum 1600.75" in described
    assert "Warning" not in await run(f"python - <<'END'\n{example}END")

    book = openpyxl.load_workbook(workspace.root / "outputs/sales.xlsx")
    assert list(book["By region"].values) == [("region", "amount"), ("华东", 1580.5), ("=1+1", 20.25)]
    assert book["Data"]["B2"].value == "110101199003074518"
    assert {cell.data_type for sheet in book for row in sheet for cell in row} == {"s", "n"}
    chart = Image.open(workspace.root / "outputs/sales.png").convert("RGB")
    colours = {colour: count for count, colour in chart.getcolors(2**20)}
    assert colours[0x0F, 0x6B, 0x73] > chart.width * chart.height / 10


async def test_a_log_is_grouped_by_message(run, folder):
    lines = [f"2026-10-01 09:00:{n:02} INFO served /error-page in {n}ms" for n in range(50)]
    lines += [f"2026-10-01 09:0{1 + n // 2}:00 ERROR timeout after {n}ms from 10.0.0.{n}" for n in range(3)]
    lines += ["2026-10-01 09:03:00 ERROR job failed", "Traceback (most recent call last):"]
    lines += ['  File "a.py", line 1', "KeyError: 'sku'", '{"msg": "no error yet", "level": "warn"}']
    (folder / "app.log.gz").write_bytes(gzip.compress("\r\n".join(lines).encode()))

    output = await run("python $SKILLS/log-triage/scripts/triage.py app.log.gz")
    assert output.startswith("55 entries; 5 warnings or worse, of 3 kinds")
    assert "ERROR x3, first at app.log.gz:51\n  from 2026-10-01 09:01 to 2026-10-01 09:02, peak 2" in output
    assert "job failed ⏎ KeyError: 'sku'" in output and "WARNING x1" in output
