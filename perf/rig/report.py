"""The tables, the JSON and the charts."""

import json
from collections.abc import Iterable, Iterator
from statistics import median

from rig import MACHINE, Results, Sample
from rig.chart import chart
from rig.figures import DRAIN, FIGURES, LATENCY, TAIL, TARGETS, THROUGHPUT, number
from rig.options import CONTENDERS, GIGABYTE, Options

TABLE = "table.md"
NAMES = {**CONTENDERS, MACHINE: "Machine"}


def write(results: Results, options: Options) -> None:
    names = {name: NAMES[name] for name in [*options.brokers, MACHINE]}
    sections = [
        table(["Workload", "Unit", *names.values()], _figures(results, names), 2),
        table(["Figure", "Divided by", "Target", "Measured"], _targets(results), 2),
        table(["CPU s/GB; µs/request", *list(names.values())[:-1]], _costs(results, options), 1),
        "\n".join(remarks(results, NAMES)),
    ]
    _save(results, options, sections)
    charts = {
        "throughput.svg": chart("Throughput: longer is better", THROUGHPUT, names, results),
        "latency.svg": chart("Latency: shorter is better", LATENCY, names, results),
    }
    for name, text in charts.items():
        (options.output / name).write_text(text)


def write_comparison(
    results: Results,
    options: Options,
    names: dict[str, str],
    rows: Iterable[list[str]],
    more_remarks: Iterable[str] = (),
) -> str:
    """One table, with a column for each of `names`. Gives its text."""
    header = ["Figure", "Unit", *names.values(), "Times better", "Target"]
    lines = [*remarks(results, names), *more_remarks]
    return _save(results, options, [table(header, rows, 2), "\n".join(lines)])


def _save(results: Results, options: Options, sections: list[str]) -> str:
    text = "\n\n".join(filter(None, sections)) + "\n"
    document = {"options": vars(options), "results": results}
    (options.output / TABLE).write_text(text)
    (options.output / "results.json").write_text(json.dumps(document, indent=2, default=str) + "\n")
    return text


def verdict(target: str, is_met: bool) -> str:
    return f"{target}: {'met' if is_met else '**missed**'}"


def headline(workload: str, sample: Sample) -> str:
    figures = [it for it in FIGURES if it.workload == workload and it.key in sample]
    return ", ".join(f"{number(sample[it.key])} {it.unit}" for it in figures)


def table(header: list[str], rows: Iterable[list[str]], text_columns: int) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    rule = "|" + "---|" * text_columns + "--:|" * (len(header) - text_columns)
    return "\n".join([lines[0], rule, *lines[1:]]) if lines[1:] else ""


def spread(values: list[float]) -> str:
    """The median, and the range if there is one."""
    ends = f" ({number(min(values))}\N{EN DASH}{number(max(values))})" if values[1:] else ""
    return f"{number(median(values))}{ends}" if values else ""


def _figures(results: Results, names: Iterable[str]) -> Iterator[list[str]]:
    for figure in FIGURES:
        if any(cells := [spread(figure.values(results, name)) for name in names]):
            yield [figure.title, figure.unit, *cells]


def _targets(results: Results) -> Iterator[list[str]]:
    for target in TARGETS:
        if (measured := target.measured(results)) is None:
            continue
        against = target.other.title if target.other else NAMES.get(target.against or "", "")
        unit = "" if target.against else f" {target.figure.unit}"
        bound = f"{'≥' if target.figure in THROUGHPUT else '≤'} {number(target.bound)}{unit}"
        found = f"{number(measured)}{unit}"
        judged = found if target.is_met_by(measured) else f"**missed: {found}**"
        yield [target.figure.title, against, bound, judged]


def _quotient(samples: list[Sample], dividend: str, divisor: str) -> float:
    return median(float(sample[dividend] / sample[divisor]) for sample in samples)


def _costs(results: Results, options: Options) -> Iterator[list[str]]:
    def cell(samples: list[Sample]) -> str:
        per_byte = _quotient(samples, "broker_cpu_seconds", "bytes")
        per_request = _quotient(samples, "broker_cpu_seconds", "requests")
        return f"{number(per_byte * GIGABYTE)}; {number(per_request * 1e6)}"

    # In these two the broker's time is shared between writing and reading.
    for figure in (it for it in THROUGHPUT if it not in (TAIL, DRAIN)):
        if samples := results.get(figure.workload):
            cells = (cell(samples[name]) if name in samples else "" for name in options.brokers)
            yield [figure.title, *cells]


def remarks(results: Results, names: dict[str, str]) -> Iterator[str]:
    for workload, by_name in results.items():
        for name, samples in by_name.items():
            if found := list(_doubts(samples)):
                yield f"- {workload}, {names[name]}: {'; '.join(found)}."


def _doubts(samples: list[Sample]) -> Iterator[str]:
    """What a reader has to know in order to trust one cell of the table."""
    if "operation" not in samples[0]:
        return
    if samples[0]["operation"] == "consume":
        share = min(1, _quotient(samples, "broker_disk_bytes_read", "bytes"))
        yield f"{share:.0%} was read from disk"
    if (share := _quotient(samples, "generator_cpu_seconds", "seconds")) > 0.9:
        yield f"the generator used {share:.0%} of its CPU, so the broker may be faster"
    if (share := _quotient(samples, "broker_compiler_seconds", "seconds")) > 0.05:
        yield f"the JVM was still compiling for {share:.0%} of the run"
    scheduled = samples[0]["scheduled_bytes_per_second"]
    if scheduled and (share := _quotient(samples, "bytes", "seconds") / scheduled) < 0.97:
        yield f"it kept up only {share:.0%} of the rate, so its latency grows with the run"
