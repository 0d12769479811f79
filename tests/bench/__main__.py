"""Measure one bot from the outside, and print JSON. docs/internals/performance.md has the method."""

import argparse
import asyncio
import json
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tests.bench.bot import Launcher
from tests.bench.scenarios import CHITAL_ONLY, SCENARIOS
from tests.bench.stage import Bench, BotFailed, Json


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return round(value, 2) if isinstance(value, float) else value


async def measure(bench: Bench, names: Sequence[str]) -> Json:
    report: Json = {"bot": bench.launcher.name, "cores": os.cpu_count()}
    for name in names:
        print(f"{bench.launcher.name}: {name}", file=sys.stderr, flush=True)
        wall, cpu = time.monotonic(), time.process_time()
        try:
            report[name] = await (SCENARIOS | CHITAL_ONLY)[name](bench)
        except BotFailed as failure:
            report[name] = {"error": str(failure)}
        report[name]["run"] = {
            "wall_s": time.monotonic() - wall,
            "bench_cpu_s": time.process_time() - cpu,
            "load_average": os.getloadavg()[0],
        }
    return dict(_rounded(report))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument("launcher", type=Path)
    parser.add_argument("--only", nargs="+", choices=SCENARIOS | CHITAL_ONLY, default=list(SCENARIOS))
    parser.add_argument("--starts", type=int, default=3, help="timed cold starts (default 3)")
    parser.add_argument("--keep", type=Path, help="keep homes, logs and recorded traffic in this folder")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
        work = (args.keep or Path(scratch)).resolve()
        work.mkdir(parents=True, exist_ok=True)
        report = asyncio.run(measure(Bench(Launcher.load(args.launcher), work, args.starts), args.only))
    print(json.dumps(report, indent=2, ensure_ascii=False))
    return int(any("error" in report[name] for name in args.only))


if __name__ == "__main__":
    sys.exit(main())
