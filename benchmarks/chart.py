"""Draw the training table of docs/benchmarks.md as docs/speed.svg."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"

table = (
    (DOCS_DIRECTORY / "benchmarks.md").read_text().split("| work | trainer |")[1].split("\n\n")[0]
)
rows = [[cell.strip() for cell in line.split("|")[1:5]] for line in table.splitlines()[2:]]
workloads = dict.fromkeys(workload for workload, *_ in rows)

figure = Figure(figsize=(7.5, 4), layout="constrained")
axes, y, ticks = figure.subplots(), 0.0, {}
for name in workloads:
    axes.text(0, y - 0.15, f" {name}", fontweight="bold", va="top")
    for _, trainer, seconds, ratio in (row for row in rows if row[0] == name):
        y += 1
        is_fastw2v = trainer.startswith("fastw2v")
        bar = axes.barh(y, float(seconds), color="#1f6fb2" if is_fastw2v else "#b8bec4")
        axes.bar_label(bar, [f"{seconds} s, {ratio}x" if is_fastw2v else f"{seconds} s"], padding=4)
        ticks[y] = trainer
    y += 1.1
axes.set_yticks(list(ticks), list(ticks.values()))
axes.set(xlabel="seconds for the whole process; shorter is better", ylim=(y - 0.3, -0.6))
axes.margins(x=0.2)
axes.spines[["top", "right"]].set_visible(False)
with rc_context({"svg.fonttype": "none", "svg.hashsalt": "fastw2v"}):
    figure.savefig(DOCS_DIRECTORY / "speed.svg", metadata={"Date": None})
