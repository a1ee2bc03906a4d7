"""HTML for notebooks and reports, from the templates beside this file. All text is escaped."""

import functools
import math
import numbers
from collections.abc import Callable, Iterable, Sequence


@functools.cache
def template(name: str) -> Callable[..., str]:
    """By its path in the package."""
    import jinja2

    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("zoo", ""),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["cell"], pages.tests["figure"] = _cell, _is_number
    return pages.get_template(name).render


def table(header: Sequence[object], rows: Iterable[Sequence[object]], caption: str = "") -> str:
    return template("core/table.html")(header=header, rows=list(rows), caption=caption)


def _cell(value: object) -> object:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if _is_number(value):
        return format(value, "," if isinstance(value, numbers.Integral) else ",.4f")
    return value if hasattr(value, "__html__") or str(value).isprintable() else repr(str(value))


def _is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)
