"""HTML for notebooks and reports. Whatever is not marked as `Html` is shown as text."""

import html
import math
import numbers
from collections.abc import Iterable, Sequence


class Html(str):
    """Markup of our own."""


def text(value: object) -> Html:
    if isinstance(value, Html):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return Html("")
    if _is_number(value):
        is_whole = isinstance(value, numbers.Integral)
        return Html(format(value, "," if is_whole else ",.4f"))
    shown = str(value)
    return Html(html.escape(shown if shown.isprintable() else repr(shown)))


def tag(name: str, *content: object, **attributes: str) -> Html:
    """`tag("p", "a < b", class_="note")` is `<p class="note">a &lt; b</p>`."""
    listed = "".join(
        f' {key.strip("_").replace("_", "-")}="{html.escape(value)}"'
        for key, value in attributes.items()
    )
    return Html(f"<{name}{listed}>{''.join(map(text, content))}</{name}>")


def table(header: Sequence[object], rows: Iterable[Sequence[object]], caption: str = "") -> Html:
    """Columns of numbers stand to the right."""
    listed = list(rows)
    styles = [
        f"text-align:{'right' if any(_is_number(row[at]) for row in listed) else 'left'}"
        for at in range(len(header))
    ]

    def line(kind: str, cells: Sequence[object]) -> Html:
        return tag("tr", *(tag(kind, one, style=styles[at]) for at, one in enumerate(cells)))

    return tag(
        "table",
        tag("caption", caption, style="caption-side:top;text-align:left") if caption else None,
        tag("thead", line("th", header)),
        tag("tbody", *(line("td", row) for row in listed)),
    )


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)
