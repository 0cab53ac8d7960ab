"""Draws latency and bandwidth against size with gnuplot, from the sweep's aligned buffers."""

import re
import subprocess
from pathlib import Path

from contenders import OURS, PEERS, PROVIDERS
from placement import Placed
from results import nanoseconds
from rows import Row
from sweep import curves, size_text

# By workload: the file, and what it shows.
PLOTS = {'latency': ('latency.svg', 'One-way latency, µs'),
         'stream': ('bandwidth.svg', 'Bandwidth of a stream, MiB/s')}
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = dict(zip((*PEERS, OURS), ('#56B4E9', '#0072B2', '#009E73', '#E69F00', '#000000')))


def points(curve: list[Row], name: str, placed: Placed) -> str:
    """A size with no run in the chosen placement is passed over."""
    found = ((row, placed.best((entry for entry in row.entries() if entry.contender.name == name),
                               placed.placements[0])) for row in curve)
    return ''.join(f'{row.ours.case.size} {row.figure(best[0]):g}\n' for row, best in found if best)


def panel(title: str, curve: list[Row], placed: Placed) -> str:
    lines = {name: data for name in COLOURS if (data := points(curve, name, placed))}
    styles = ', '.join(f'"-" with lines title "{name}" linecolor "{COLOURS[name]}" '
                       f'linewidth {2.5 if name == OURS else 1.3}' for name in lines)
    data = ''.join(f'{data}e\n' for data in lines.values())
    return f'set title "{title}"\nplot {styles}\n{data}' if lines else ''


def draw(rows: list[Row], placed: Placed, folder: Path) -> None:
    ticks = ', '.join(f'"{size_text(1 << power)}" {1 << power}' for power in range(0, 27, 5))
    by_name = curves(rows)
    for workload, (file, label) in PLOTS.items():
        panels = [panel(f'{provider}, cache line of {nanoseconds(placed.placements[0])} ns',
                        by_name[provider, workload, '0,0'], placed)
                  for provider in PROVIDERS if (provider, workload, '0,0') in by_name]
        if not any(panels):
            continue
        script = f'''set encoding utf8
            set terminal svg size 960,400 dynamic font "sans-serif,13" background "white"
            set multiplot layout 1,{len(panels)}
            set logscale xy
            set autoscale xfix
            set xtics nomirror ({ticks})
            set ytics nomirror
            unset mytics
            set border 3
            set grid linetype 1 linecolor "#E0E0E0"
            set key {'left top reverse Left' if workload == 'latency' else 'right bottom'} invert
            set xlabel "Bytes in a message"
            set ylabel "{label}"
            {''.join(panels)}unset multiplot
            '''
        svg = subprocess.run(['gnuplot'], input=script.encode(), stdout=subprocess.PIPE, check=True)
        (folder / file).write_bytes(re.sub(rb'\s+', b' ', svg.stdout).strip() + b'\n')
