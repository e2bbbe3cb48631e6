"""Times `evseg run` and `evseg evaluate` on all cores, from the command's start to its end."""

from timing.bench import SLIM, Bench, evseg, print_table
from timing.clips import CLIP_US, clip, repeated

LAPS = 1, 6


def report(bench: Bench) -> None:
    sources = [clip(bench, 10, number) for number in range(2)]
    bags = {laps: [repeated(source, laps) for source in sources] for laps in LAPS}
    out = "--out", bench.work / "results", "--overwrite"

    def row(name: str, command: str, count: int, *options: str) -> list[object]:
        cells: list[object] = [name]
        for laps, paths in bags.items():
            cost = evseg(command, *paths[:count], *options, *out)
            cells += [f"{count * laps * CLIP_US / 1e6 / cost.seconds:.1f}x", round(cost.peak_mb)]
        return cells

    commands = (
        ("`run`", "run", 1),
        ("`run`, slim", "run", 1, "--model", SLIM["model"]),
        ("`run --mode egmm`", "run", 1, "--mode", "egmm"),
        ("`evaluate`, one bag", "evaluate", 1),
        ("`evaluate`, two bags", "evaluate", 2),
    )
    lengths = [
        title for laps in LAPS for title in (f"Real time, {laps * CLIP_US // 10**6} s", "Peak MB")
    ]
    print_table("Commands", ["Command", *lengths], (row(*command) for command in commands))
