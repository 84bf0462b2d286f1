"""Bar charts in SVG. Each figure has a scale of its own, which starts at zero."""

from collections.abc import Iterator
from html import escape
from statistics import median

from rig import Results
from rig.figures import Figure, number

WIDTH, LABELS_WIDTH, BARS_WIDTH = 760, 170, 500
LINE = 18
COLOURS = {"corewood": "#1b7f5c", "kafka": "#5b6470", "flushing": "#a9b0ba", "machine": "#d9b45b"}


def chart(title: str, figures: list[Figure], names: dict[str, str], results: Results) -> str:
    parts, y = [_text(10, 22, title, 'font-weight="bold" font-size="15"')], 30
    for figure in figures:
        series = {name: it for name in names if (it := figure.values(results, name))}
        if not series:
            continue
        y += LINE + 8
        parts.append(_text(10, y, f"{figure.title}, {figure.unit}", 'font-weight="bold"'))
        scale = BARS_WIDTH / max(map(max, series.values()))
        for name, values in series.items():
            y += LINE
            parts += _bar(y, names[name], COLOURS.get(name, "#7cc4aa"), values, scale)
    size = f'width="{WIDTH}" height="{y + LINE}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


def _bar(y: int, label: str, colour: str, values: list[float], scale: float) -> Iterator[str]:
    low, middle, high = (scale * pick(values) for pick in (min, median, max))
    yield _text(LABELS_WIDTH - 8, y, label, 'text-anchor="end"')
    yield f'<path d="M{LABELS_WIDTH} {y - 4}h{middle:.1f}" stroke="{colour}" stroke-width="14"/>'
    yield f'<path d="M{LABELS_WIDTH + low:.1f} {y - 4}h{high - low:.1f}" stroke="black"/>'
    yield _text(round(LABELS_WIDTH + high) + 6, y, number(median(values)), 'fill="#333"')


def _text(x: int, y: int, text: str, style: str) -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(text)}</text>'
