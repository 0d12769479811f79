"""Turn a Markdown outline into a report, as PDF or DOCX."""

import argparse
from pathlib import Path

from as_docx import write_docx
from as_pdf import write_pdf
from deliverables.command import prepare, run
from deliverables.outline import read_outline


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("outline", type=Path)
    parser.add_argument("targets", type=Path, nargs="+")
    arguments = parser.parse_args()
    outline = read_outline(arguments.outline)
    for target in arguments.targets:
        write = write_pdf if prepare(target, ".pdf", ".docx") == ".pdf" else write_docx
        write(outline, target)
        print(f"Wrote {target}")


if __name__ == "__main__":
    run(main)
