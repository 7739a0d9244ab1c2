"""Runs the release binary, measures it, and formats results as Markdown."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BINARY = Path(os.environ.get("DECONF_BINARY", ROOT / "target" / "release" / "deconf"))
DATA = Path(os.environ.get("DECONF_DATA", ROOT.parent / "shared" / "data"))
TORCH_BASELINE = DATA.parent / "tools" / "torch_baseline.py"


@dataclass
class Run:
    """A finished command."""

    seconds: float
    peak_mb: float
    stdout: str

    def json(self) -> Any:
        return json.loads(self.stdout)


def measure(*command: object, env: dict[str, str] | None = None) -> Run:
    """Runs a command under GNU time, which sees its peak memory without this interpreter's."""
    with tempfile.NamedTemporaryFile("r") as usage:
        start = time.perf_counter()
        done = subprocess.run(
            ["time", "-f", "%M", "-o", usage.name, *map(str, command)],
            capture_output=True,
            text=True,
            env={**os.environ, **(env or {})},
            check=False,
        )
        seconds = time.perf_counter() - start
        if done.returncode != 0:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
        return Run(seconds, int(usage.read()) / 1024, done.stdout)


def deconf(*arguments: object, env: dict[str, str] | None = None) -> Run:
    return measure(BINARY, *arguments, "--quiet", env=env)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
