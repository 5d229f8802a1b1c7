"""Markdown tables, stored in README.md and docs/ between `<!-- marker -->` and `<!-- end -->`."""

import math
import re

from benchmarks import ROOT


def format_number(value, decimal_places=1):
    """NaN gives an empty cell."""
    return "" if math.isnan(value) else f"{value:,.{decimal_places}f}"


def format_table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def parse_table(text):
    """A dictionary of cells by column header for each row."""
    header, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()
    )
    return [dict(zip(header, row, strict=True)) for row in rows]


def read_table(marker):
    _, match = _find_table(marker)
    return match[1].strip()


def write_table(marker, table):
    path, match = _find_table(marker)
    page = match.string
    path.write_text(f"{page[: match.start(1)]}{table}\n{page[match.end(1) :]}", encoding="utf-8")


def _find_table(marker):
    pattern = re.compile(f"<!-- {re.escape(marker)} -->\n(.*?)<!-- end -->", re.DOTALL)
    matches = [
        (path, match)
        for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
        for match in pattern.finditer(path.read_text(encoding="utf-8"))
    ]
    if len(matches) != 1:
        raise LookupError(
            f"README.md and docs/ have {len(matches)} tables with marker={marker!r}, expected 1"
        )
    return matches[0]
