"""`make bench`: Chital beside nanobot, as it ships and stripped, and a bare relay, in one run."""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from tests.bench.__main__ import measure
from tests.bench.bot import Launcher
from tests.bench.stage import Bench, Json

ROOT = Path(__file__).parents[2]
PEER = ROOT / ".venv-peer"
PEER_PACKAGES = (
    "nanobot-ai==0.3.5",
    "python-telegram-bot[socks,webhooks]==22.8",
    "python-socks[asyncio]==2.8.2",
)
BOTS = {"chital": "Chital", "nanobot": "nanobot", "nanobot-lean": "nanobot, stripped", "floor": "Bare relay"}


@dataclass(frozen=True)
class Row:
    title: str
    unit: str
    path: str  # in a bot's report
    floors: tuple[float, float]  # for nanobot's figure over ours: as it ships, and stripped

    def of(self, report: Json) -> float | None:
        found = report
        for key in self.path.split("."):
            found = found and found.get(key)
        return found

    def ratios(self, reports: Json) -> list[float | None]:
        ours, peers = (
            self.of(reports["chital"]),
            (self.of(reports[name]) for name in ("nanobot", "nanobot-lean")),
        )
        return [theirs / ours if ours and theirs else None for theirs in peers]


ROWS = (
    Row("Median reply time", "ms", "turns.new_chat.to_reply_ms.p50", (10, 6)),
    Row("CPU per turn, with background work", "ms", "turns.with_background.cpu_ms_per_turn", (6, 1.6)),
    Row("200 chats at once", "s", "burst.all_answered_s", (8, 2.5)),
    Row("CPU per streamed answer", "ms", "streams.cpu_ms_per_turn", (5, 1.6)),
    Row("System text and tool schemas", "characters", "turns.hi_request.system_plus_tools_chars", (2.6, 2.4)),
    Row("Idle memory", "MB", "turns.idle.rss_mb", (0.85, 0.85)),
    Row("Start to first reply", "s", "cold_start.first_reply_s", (0.7, 0.7)),
)


def install_peer(folder: Path) -> None:
    if not (folder / "bin/nanobot").exists():
        print(f"Installing nanobot in {folder}...", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *PEER_PACKAGES], check=True)


async def measure_all(peer: Path, work: Path) -> Json:
    """Scenario by scenario, so that a change in the machine's speed falls on all the bots alike."""
    reports: Json = {name: {} for name in BOTS}
    for scenario in dict.fromkeys(row.path.partition(".")[0] for row in ROWS):
        for name in BOTS:
            launcher = Launcher.load(Path(__file__).with_name("launchers") / f"{name}.json")
            programs = peer / "bin" if name.startswith("nanobot") else Path(sys.executable).parent
            launcher = replace(launcher, env={**launcher.env, "PATH": f"{programs}:{os.environ['PATH']}"})
            reports[name] |= await measure(Bench(launcher, work), [scenario])
    return reports


def shown(figure: float | None) -> str:
    return (
        "failed" if figure is None else f"{figure:,.0f}" if figure >= 100 or not figure else f"{figure:.3g}"
    )


def table(reports: Json) -> tuple[str, bool]:
    """And whether every floor is met."""
    lines, met = [["", *BOTS.values(), "nanobot ÷ Chital", "stripped ÷ Chital"], ["---", *["--:"] * 6]], True
    for row in ROWS:
        cells = [f"{row.title} ({row.unit})", *(shown(row.of(reports[name])) for name in BOTS)]
        for ratio, floor in zip(row.ratios(reports), row.floors, strict=True):
            enough = ratio is not None and ratio >= floor
            cells.append(shown(ratio) if enough else f"{shown(ratio)}, under {floor:g}")
            met &= enough
        lines.append(cells)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines), met


def draw(reports: Json, file: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 6), layout="constrained")
    *panels, spare = figure.subplots(4, 2).flat
    for row, panel in zip(ROWS, panels, strict=True):
        figures = [row.of(reports[name]) for name in BOTS]
        colours = ["#c2571a", "#7d8794", "#a9b1bb", "#d5d9de"]
        bars = panel.barh(list(BOTS.values()), [value or 0 for value in figures], color=colours)
        panel.bar_label(bars, list(map(shown, figures)), padding=3, fontsize=9)
        panel.set_title(f"{row.title} ({row.unit})", loc="left", fontsize=10, fontweight="bold")
        panel.invert_yaxis()
        panel.margins(x=0.15)
        panel.set_xticks([])
        panel.tick_params(length=0, labelsize=9)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    spare.axis("off")
    spare.text(0, 0.5, "Shorter is better. The platform and the model are fakes.", fontsize=9)
    figure.savefig(file, dpi=110)


def main() -> int:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("--peer", type=Path, default=PEER, help="nanobot's virtual environment")
    parser.add_argument(
        "--out", type=Path, default=ROOT / "bench-output", help="for the chart and the figures"
    )
    args = parser.parse_args()
    install_peer(args.peer.resolve())
    with tempfile.TemporaryDirectory(prefix="bench-") as work:
        reports = asyncio.run(measure_all(args.peer.resolve(), Path(work)))
    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / "figures.json").write_text(json.dumps(reports, indent=2))
    text, met = table(reports)
    print(text)
    draw(reports, args.out / "bench.png")
    print(f"\nThe chart and every figure are in {args.out}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
