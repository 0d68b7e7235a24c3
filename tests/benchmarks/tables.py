"""Markdown for the figures."""


def table(title, caption, rows):
    """A titled table from rows given as dicts from heading to cell."""
    lines = [rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return f"## {title}\n\n{caption}\n\n" + "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def duration(seconds):
    return f"{seconds:.1f} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def against(value, reference, form=".4g"):
    return f"{value:{form}} ({value / reference - 1:+.1%})"


def megabytes(size):
    return f"{size:,.0f} MB"
