"""`convert mimic` on the MIMIC-IV demo, repeated, beside DuckDB's filter-and-average of the chart alone."""

import gzip
import shutil
import sys
import tomllib
from pathlib import Path

import duckdb
from common import DATA, ROOT, Run, deconf, measure, table

DEMO = DATA / "mimic-iv-demo"
COPIES = 30
RUNS = 3
STAY_TABLES = ["hosp/patients", "hosp/admissions", "icu/icustays"]
EVENT_TABLES = [
    "hosp/labevents",
    "hosp/microbiologyevents",
    "icu/inputevents",
    "icu/outputevents",
    "icu/procedureevents",
]
CHART = "icu/chartevents"

DUCKDB = """
import sys, duckdb
duckdb.sql("set enable_progress_bar = false")
duckdb.sql(f'''
    create table means as
    select stay_id, itemid, time_bucket(interval 6 hours, charttime), avg(valuenum)
    from read_csv('{sys.argv[1]}', types = {{'value': 'varchar', 'valuenum': 'double'}})
    where itemid in ({sys.argv[2]}) group by all''')
"""


def repeat(name: str, copies: int, folder: Path) -> None:
    """Writes a table with each patient `copies` times, under new ids. The header is a gzip member of its own."""
    path = folder / f"{name}.csv.gz"
    path.parent.mkdir(parents=True, exist_ok=True)
    plain = folder / "copy.csv"
    with duckdb.connect() as db:
        db.sql("set enable_progress_bar = false")
        db.sql(f"create table demo as from read_csv('{DEMO / name}.csv.gz', all_varchar = true)")
        ids = [column for column in db.table("demo").columns if column in ("subject_id", "hadm_id", "stay_id")]
        path.write_bytes(header(name))
        with gzip.open(path, "ab", compresslevel=6) as archive:
            for copy in range(copies):
                shifted = ", ".join(f"{column}::bigint + {copy * 1_000_000} as {column}" for column in ids)
                db.sql(f"copy (select * replace ({shifted}) from demo) to '{plain}' (header false)")
                archive.write(plain.read_bytes())
    plain.unlink()


def header(name: str) -> bytes:
    with gzip.open(DEMO / f"{name}.csv.gz") as demo:
        return gzip.compress(demo.readline(), mtime=0)


def build(folder: Path, event_copies: int, chart: Path | None = None) -> Path:
    for name in STAY_TABLES:
        repeat(name, COPIES, folder)
    for name in EVENT_TABLES:
        repeat(name, event_copies, folder)
    if chart:
        (folder / f"{CHART}.csv.gz").symlink_to(chart)
    else:
        repeat(CHART, COPIES, folder)
    return folder


def lengthen(source: Path, folder: Path) -> Path:
    """The same stays with each chart row ten times, as further gzip members."""
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("chartevents*"))
    rows = (source / f"{CHART}.csv.gz").read_bytes().removeprefix(header(CHART))
    with (folder / f"{CHART}.csv.gz").open("wb") as chart:
        chart.writelines([header(CHART), *[rows] * 10])
    return folder


def convert(folder: Path, *flags: str) -> Run:
    return deconf("convert", "mimic", folder, "-o", folder / "panel.parquet", "--force", "--json", *flags)


def chart_items() -> str:
    concepts = tomllib.loads((ROOT / "src/convert/concepts.toml").read_text())["concepts"].values()
    sources = [source for concept in concepts if not concept.get("optional") for source in concept["from"]]
    return ",".join(str(code) for source in sources if source["table"] == "chartevents" for code in source["codes"])


def run(scratch: Path) -> str:
    whole = build(scratch / "whole", COPIES)
    chart = whole / f"{CHART}.csv.gz"
    chart_only = build(scratch / "chart", 1, chart)
    rounds = [
        (measure(sys.executable, "-c", DUCKDB, chart, chart_items()), convert(chart_only), convert(whole))
        for _ in range(RUNS)
    ]
    peer, ours, ours_whole = (min(runs, key=lambda run: run.seconds) for runs in zip(*rounds, strict=True))
    longer = convert(lengthen(whole, scratch / "longer"))
    finer = convert(whole, "--step", "36min")

    def line(work: str, run: Run, target: str, compare: bool = False) -> list[object]:
        rows = f"{run.json()['rows']:,}" if run.stdout.startswith("{") else ""
        speed = f"{peer.seconds / run.seconds:.1f}" if compare else ""
        return [work, rows, f"{run.seconds:.1f}", speed, f"{run.peak_mb:.0f}", target]

    target = "1 to 2 times DuckDB's speed, under 1 GB"
    return f"""
The MIMIC-IV demo is repeated {COPIES} times under new ids, which gives 20 million gzipped chart rows. DuckDB
{duckdb.__version__} only filters the chart to the dictionary's items and averages them by stay, item and 6 hours.
`deconf convert mimic` reads nine tables and writes the panel. The first three lines are each the best of {RUNS} runs.

""" + table(
        ["work", "panel rows", "seconds", "speed against DuckDB", "peak MB", "target"],
        [
            line("DuckDB, the chart alone", peer, ""),
            line("deconf, the chart repeated and the other event tables not", ours, target, compare=True),
            line("deconf, every table repeated", ours_whole, target, compare=True),
            line("deconf, 200 million chart rows of the same stays", longer, "the same memory"),
            line("deconf, ten times the panel (36-minute steps)", finer, "memory in step with the panel"),
        ],
    )
