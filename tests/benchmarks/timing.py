"""Timing and printing, shared by the benchmarks."""

import time


def time_once(task):
    start = time.perf_counter()
    task()
    return time.perf_counter() - start


def time_best(task, budget_seconds=0.5, max_runs=15):
    """The least time of several runs after one to warm up. Work that takes over the budget runs only twice."""
    times = [time_once(task), time_once(task)]
    while sum(times[1:]) < budget_seconds and len(times) <= max_runs:
        times.append(time_once(task))
    return min(times[1:])


def format_duration(seconds):
    for unit, scale in (("s", 1), ("ms", 1e3), ("µs", 1e6)):
        if seconds * scale >= 1 or unit == "µs":
            return f"{seconds * scale:.3g} {unit}" if seconds * scale < 999 else f"{seconds * scale:.0f} {unit}"


def print_table(title, header, rows):
    """A Markdown table; rows are printed as they come."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{' --- |' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
