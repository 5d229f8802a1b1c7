"""Runs the named benchmarks, and rewrites their tables in docs/ and the summary in README.md.

Each benchmark is a module whose `run_benchmark()` returns its Markdown tables by marker name.
With no arguments, only the summary is rewritten.
"""

import sys
from importlib import import_module

from benchmarks.summary import update_summary
from benchmarks.tables import write_table

for name in sys.argv[1:]:
    for marker, table in import_module(f"benchmarks.{name}").run_benchmark().items():
        print(table, end="\n\n", flush=True)
        write_table(marker, table)
    update_summary()  # now, in case a later benchmark fails
update_summary()
