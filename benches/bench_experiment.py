"""The Time Series Deconfounder paper's experiment."""

from pathlib import Path

from common import deconf


def run(scratch: Path) -> str:
    done = deconf("experiment", "paper", "-o", scratch / "experiment")
    return f"""`deconf experiment paper -o experiment`: three cohorts of 5,000 patients at each strength γ of the hidden confounder,
with default settings. Each seed draws its own coefficients, which is most of the deviation.

```text
{done.stdout.strip()}
```"""
