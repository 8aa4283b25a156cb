"""Draw the README's table of speeds as docs/speed.png."""

import re
from pathlib import Path

from matplotlib.figure import Figure

ROOT = Path(__file__).parent.parent
rows = re.findall(r"^\| (.+) \| (.+) \| ([\d.]+)x", (ROOT / "README.md").read_text(), re.M)[::-1]
ratios = [float(ratio) for *_, ratio in rows]
figure = Figure(figsize=(8, 3.6), layout="constrained")
axes = figure.subplots()
labels = [f"{task.replace('`', '')} ({peer})" for task, peer, _ in rows]
bars = axes.barh(labels, [r - 1 for r in ratios], left=1, color=[f"C{int(r < 1)}" for r in ratios])
axes.bar_label(bars, [f"{ratio:g}x" for ratio in ratios], padding=3)
axes.set(xscale="log", xlim=(0.12, 60), xlabel="Speed over the peer")
axes.set_xticks([0.3, 1, 3, 10, 30], ["0.3x", "1x", "3x", "10x", "30x"])
figure.savefig(ROOT / "docs" / "speed.png", dpi=100)
