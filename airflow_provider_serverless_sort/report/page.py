"""The frame and building blocks of a report. Every value given to them is shown as text."""

import base64
from collections.abc import Iterable, Mapping, Sequence

from markupsafe import Markup

#: A page runs no script and loads nothing, wherever it is opened.
CONTENT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"

_STYLE = Markup("""
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2530; background: #fff; margin: 0 auto;
       max-width: 1040px; padding: 20px 24px 40px; overflow-wrap: anywhere }
h1 { font-size: 22px; margin: 0 0 14px }
h2 { font-size: 17px; margin: 28px 0 8px; padding-bottom: 4px; border-bottom: 1px solid #dde2e8 }
p { margin: 8px 0; color: #46525f }
img { display: block; max-width: 100% }
dl { display: flex; flex-wrap: wrap; gap: 8px; margin: 12px 0 }
dl div { background: #f2f5f8; border-radius: 6px; padding: 8px 14px; flex: 1 0 auto }
dt { font-size: 12px; color: #5b6775 }
dd { font-size: 18px; font-weight: 600; margin: 0 }
table { border-collapse: collapse; margin: 8px 0; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: 4px 24px 4px 0; border-bottom: 1px solid #edf0f3 }
th { font-size: 13px; color: #5b6775 }
th, td:first-child { overflow-wrap: normal }
""")

_PAGE = Markup("""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title><style>{style}</style></head>
<body><h1>{title}</h1>
{blocks}
</body></html>
""")


def page(title: str, *blocks: Markup) -> str:
    """A whole HTML document."""
    return str(_PAGE.format(policy=CONTENT_POLICY, style=_STYLE, title=title, blocks=_join(blocks)))


def section(title: str, *blocks: Markup) -> Markup:
    return Markup("<section><h2>{}</h2>{}</section>").format(title, _join(blocks))


def paragraph(text: str) -> Markup:
    return Markup("<p>{}</p>").format(text)


def facts(values: Mapping[str, object]) -> Markup:
    """A row of headline numbers, each under its label."""
    cards = (Markup("<div><dt>{}</dt><dd>{}</dd></div>").format(*fact) for fact in values.items())
    return Markup("<dl>{}</dl>").format(_join(cards))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Markup:
    """A table, with no heading row when `headings` is empty."""
    lines = [_row("<th>{}</th>", headings)] if headings else []
    lines += [_row("<td>{}</td>", row) for row in rows]
    return Markup("<table>{}</table>").format(_join(lines))


def picture(svg: str, description: str) -> Markup:
    """An SVG document, embedded as an image."""
    encoded = base64.b64encode(svg.encode()).decode()
    return Markup('<img alt="{}" src="data:image/svg+xml;base64,{}">').format(description, encoded)


def _row(cell: str, values: Iterable[object]) -> Markup:
    return Markup("<tr>{}</tr>").format(_join(Markup(cell).format(value) for value in values))


def _join(blocks: Iterable[Markup]) -> Markup:
    return Markup("\n").join(blocks)
