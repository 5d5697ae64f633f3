"""Draws docs/decode.svg from the tables of docs/performance.md, so that each figure is typed once."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
# By the heading of a table, and the column in it.
SERIES = {
    ("CUDA", 0): ("Rondo, CUDA", "#0b5cad"),
    ("CUDA", 1): ("llama.cpp, CUDA", "#9dc3e6"),
    ("Vulkan", 0): ("Rondo, Vulkan", "#b4461a"),
    ("Vulkan", 1): ("llama.cpp, Vulkan", "#f0b99b"),
}
WIDTH, LEFT, RIGHT, TOP = 720, 130, 60, 64
BAR, GAP = 16, 14


def decode_speeds(page: str) -> dict[str, dict[tuple[str, int], int]]:
    speeds: dict[str, dict[tuple[str, int], int]] = {}
    for heading, section in re.findall(r"^## (CUDA|Vulkan)\n(.*?)(?=^## )", page, re.M | re.S):
        for model, *figures in re.findall(r"\| (\S+) \| decode, depth 0 \| ([\d,]+) \| ([\d,]+)", section):
            for column, figure in enumerate(figures):
                speeds.setdefault(model, {})[heading, column] = int(figure.replace(",", ""))
    return speeds


def draw(speeds: dict[str, dict[tuple[str, int], int]]) -> str:
    scale = (WIDTH - LEFT - RIGHT) / max(max(figures.values()) for figures in speeds.values())
    group = len(SERIES) * BAR + GAP
    height = TOP + len(speeds) * group
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12">',
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        f'<text x="{LEFT}" y="22" font-size="15" font-weight="bold">Tokens decoded a second on an H100</text>',
    ]
    for i, (label, colour) in enumerate(SERIES.values()):
        lines.append(f'<rect x="{LEFT + 135 * i}" y="35" width="12" height="12" fill="{colour}"/>')
        lines.append(f'<text x="{LEFT + 135 * i + 17}" y="45">{label}</text>')
    for row, (model, figures) in enumerate(speeds.items()):
        top = TOP + row * group
        lines.append(f'<text x="{LEFT - 8}" y="{top + 2 * BAR + 3}" text-anchor="end">{model}</text>')
        for i, (key, (_, colour)) in enumerate(SERIES.items()):
            y, length = top + i * BAR, round(figures[key] * scale)
            lines.append(f'<rect x="{LEFT}" y="{y}" width="{length}" height="{BAR - 2}" fill="{colour}"/>')
            lines.append(f'<text x="{LEFT + length + 5}" y="{y + BAR - 5}">{figures[key]:,}</text>')
    return "\n".join([*lines, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "decode.svg").write_text(draw(decode_speeds((DOCS / "performance.md").read_text())))
