"""What becomes a formula in a workbook that is written in the real sandbox."""

import openpyxl

PROGRAM = """
import openpyxl, pandas as pd
from deliverables.workbook import Formula, write_workbook

frame = pd.DataFrame({"=name": ["=1+1", "+1", "-A1", "@A1", "{=A1}"], "own": [Formula("=1+2"), -1, 2, 3, 4]})
write_workbook("ours.xlsx", {"Sheet1": frame})
frame.to_excel("xlsxwriter.xlsx", index=False, engine="xlsxwriter")
with pd.ExcelWriter("openpyxl.xlsx", engine="openpyxl") as writer:
    frame.to_excel(writer, index=False)
    frame.to_excel(writer, sheet_name="Moved", startrow=2, startcol=1)
    writer.sheets["Sheet1"]["B7"] = "=SUM(B2:B6)"
"""


async def test_only_a_formula_that_is_meant_becomes_one(run, folder):
    (folder / "write.py").write_text(PROGRAM)
    assert (await run("python write.py")).count('Formula("=A1+B1")') == 1

    for name, meant in {"ours": ["B2"], "xlsxwriter": ["B2"], "openpyxl": ["B2", "B7", "D4"]}.items():
        book = openpyxl.load_workbook(folder / f"{name}.xlsx")
        cells = [cell for sheet in book for row in sheet for cell in row]
        assert [cell.coordinate for cell in cells if cell.data_type == "f"] == meant
        assert [cell.value for cell in book["Sheet1"]["A"][:6]] == [
            "=name",
            "=1+1",
            "+1",
            "-A1",
            "@A1",
            "{=A1}",
        ]
        assert (book["Sheet1"]["B2"].value, book["Sheet1"]["B3"].value) == ("=1+2", -1)
