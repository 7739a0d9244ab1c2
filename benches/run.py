"""Regenerates docs/benchmarks.md: every section, or those named on the command line."""

import importlib
import re
import sys
import tempfile
from pathlib import Path

from common import ROOT

PAGE = ROOT / "docs" / "benchmarks.md"


def main() -> None:
    sections = re.findall(r"<!-- begin (\w+) -->", PAGE.read_text())
    if unknown := set(sys.argv[1:]) - set(sections):
        sys.exit(f"no section {', '.join(unknown)}; choose from {', '.join(sections)}")
    for section in sys.argv[1:] or sections:
        with tempfile.TemporaryDirectory() as scratch:
            text = importlib.import_module(f"bench_{section}").run(Path(scratch))
        print(text, flush=True)
        head, begin, rest = PAGE.read_text().partition(f"<!-- begin {section} -->\n")
        PAGE.write_text(head + begin + text.strip() + "\n" + rest[rest.index(f"<!-- end {section} -->") :])


if __name__ == "__main__":
    main()
