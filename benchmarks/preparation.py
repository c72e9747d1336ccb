"""Time and memory of `casejax prepare` on dumps made from real sentences: `python -m benchmarks.preparation FOLDER`."""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

import psutil

from casejax.config import DataConfig
from casejax.sources.read import read_material
from casejax.sources.spool import read_part

_ROW = (
    '  <row Id="{}" {} CreationDate="2020-01-01T00:00:00.000" Score="{}" Body={} OwnerUserId="7" '
    'LastActivityDate="2020-01-01T00:00:00.000" CommentCount="0" ContentLicense="CC BY-SA 4.0" />\n'
)


def real_text(root: Path, spool: Path) -> tuple[list[str], list[tuple[str, ...]]]:
    material = read_material(DataConfig(root=str(root), posts=("posts.jsonl.zst", "titles.csv.zst")), spool)
    posts = [post for part in material.parts for post in read_part(part)]
    sentences = [sentence for post in posts for sentence in re.split(r"\n|(?<=[.?!]) ", post.text)]
    ended = [escape(sentence if sentence[-1] in ".?!" else f"{sentence}.") for sentence in sentences if sentence]
    return ended, [post.tags for post in posts if post.tags]


def write_dump(path: Path, size: float, sentences: list[str], tags: list[tuple[str, ...]]) -> None:
    """Each post has two paragraphs, a block of code, and a made-up name from a stock that grows with the dump."""
    chance = random.Random(0)
    with path.open("w", encoding="utf-8") as file:
        written, number = file.write('<?xml version="1.0" encoding="utf-8"?>\n<posts>\n'), 0
        while written < size:
            number += 1
            first, second, code = (" ".join(chance.choices(sentences, k=3)) for _ in range(3))
            name = f"<code>name{chance.randrange(number):x}</code>"
            body = f"<p>{name} {first}</p>\n<pre><code>{code * 2}</code></pre>\n<p>{second}</p>"
            if number % 3 == 1:
                labels = "".join(f"<{tag}>" for tag in chance.choice(tags))
                kind = f'PostTypeId="1" Title={quoteattr(chance.choice(sentences))} Tags={quoteattr(labels)}'
            else:
                kind = f'PostTypeId="2" ParentId="{number - (number - 1) % 3}"'
            written += file.write(_ROW.format(number, kind, chance.randrange(50), quoteattr(body, {'"': "&quot;"})))
        file.write("</posts>\n")


def prepare(site: Path, root: Path, name: str) -> tuple[dict, float, int]:
    """The report, the seconds, and the peak resident memory of all the processes together."""
    flags = "--data.site", str(site), "--data.candidates", str(root / "candidates.txt"), "--model.name", name
    with (site / "report.json").open("w+") as report:
        began, peak = time.perf_counter(), 0
        environment = os.environ | {"CASEJAX_CACHE": str(site / "cache")}
        command = [sys.executable, "-m", "casejax", "prepare", "--json", *flags]
        process = psutil.Popen(command, stdout=report, env=environment)
        while process.poll() is None:
            try:
                peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.2)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        report.seek(0)
        return json.load(report), time.perf_counter() - began, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data.root of configs/stackoverflow.toml")
    parser.add_argument("--gigabytes", type=float, nargs="+", default=[0.21, 2.1])
    parser.add_argument("--system", default="case-gated", help="whose tables to count")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as spool:
        text = real_text(arguments.data, Path(spool))
    for size in arguments.gigabytes:
        with tempfile.TemporaryDirectory() as site:
            write_dump(Path(site) / "Posts.xml", size * 1e9, *text)
            report, seconds, peak = prepare(Path(site), arguments.data, arguments.system)
        sentences, clozes = report["made"]["sentences"], report["made"]["train clozes from posts"]
        rate = f"{seconds:.0f} s, {sentences / seconds:,.0f} sentences a second"
        print(f"{size} GB, {sentences:,} sentences, {clozes:,} clozes: {rate}, peak {peak / 1e9:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
