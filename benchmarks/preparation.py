"""Time and memory of `casejax prepare` on dumps made from real sentences: `python -m benchmarks.preparation FOLDER`."""

import argparse
import csv
import itertools
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

import psutil

from casejax.config import DataConfig
from casejax.sources.read import read_material
from casejax.sources.spool import read_part

_OTHER_FIELDS = {
    "CreationDate": "2020-01-01T00:00:00.000",
    "OwnerUserId": "7",
    "LastActivityDate": "2020-01-01T00:00:00.000",
    "CommentCount": "0",
    "ContentLicense": "CC BY-SA 4.0",
}
_QUOTE = {'"': "&quot;"}
_COLUMNS = "Id", "PostTypeId", "ParentId", "Score", "Title", "Body", "Tags", *_OTHER_FIELDS


def real_text(root: Path, spool: Path) -> tuple[list[str], list[tuple[str, ...]]]:
    material = read_material(DataConfig(root=str(root), posts=("posts.jsonl.zst", "titles.csv.zst")), spool)
    posts = [post for part in material.parts for post in read_part(part)]
    sentences = [sentence for post in posts for sentence in re.split(r"\n|(?<=[.?!]) ", post.text)]
    ended = [escape(sentence if sentence[-1] in ".?!" else f"{sentence}.") for sentence in sentences if sentence]
    return ended, [post.tags for post in posts if post.tags]


def made_up_posts(sentences: list[str], tags: list[tuple[str, ...]]) -> Iterator[dict[str, str]]:
    """Each post has two paragraphs, a block of code, and a made-up name from a stock that grows with the dump."""
    chance = random.Random(0)
    for number in itertools.count(1):
        first, second, code = (" ".join(chance.choices(sentences, k=3)) for _ in range(3))
        name = f"<code>name{chance.randrange(number):x}</code>"
        body = f"<p>{name} {first}</p>\n<pre><code>{code * 2}</code></pre>\n<p>{second}</p>"
        if number % 3 == 1:
            labels = "".join(f"<{tag}>" for tag in chance.choice(tags))
            kind = {"PostTypeId": "1", "Title": chance.choice(sentences), "Tags": labels}
        else:
            kind = {"PostTypeId": "2", "ParentId": str(number - (number - 1) % 3)}
        yield {"Id": str(number), **kind, "Score": str(chance.randrange(50)), "Body": body, **_OTHER_FIELDS}


def write_xml(path: Path, size: float, posts: Iterator[dict[str, str]]) -> None:
    with path.open("w", encoding="utf-8") as file:
        written = file.write('<?xml version="1.0" encoding="utf-8"?>\n<posts>\n')
        while written < size:
            fields = (f"{name}={quoteattr(value, _QUOTE)}" for name, value in next(posts).items())
            written += file.write(f"  <row {' '.join(fields)} />\n")
        file.write("</posts>\n")


def write_csv(path: Path, size: float, posts: Iterator[dict[str, str]]) -> None:
    """As Data Explorer saves it."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, _COLUMNS, quoting=csv.QUOTE_ALL)
        written = writer.writeheader()
        while written < size:
            written += writer.writerow(next(posts))


FORMATS = {"xml": (write_xml, "--data.site"), "csv": (write_csv, "--data.posts")}


def prepare(flags: list[str], folder: Path) -> tuple[dict, float, float, int]:
    """The report, the seconds by the clock and of CPU, and the peak resident memory of all the processes together."""
    with (folder / "report.json").open("w+") as report:
        began, cpu_before, peak = time.perf_counter(), _children_seconds(), 0
        environment = os.environ | {"CASEJAX_CACHE": str(folder / "cache")}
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
        return json.load(report), time.perf_counter() - began, _children_seconds() - cpu_before, peak


def _children_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data.root of configs/stackoverflow.toml")
    parser.add_argument("--gigabytes", type=float, nargs="+", default=[0.21, 2.1])
    parser.add_argument("--format", choices=FORMATS, default="xml")
    parser.add_argument("--system", default="case-gated", help="whose tables to count")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as spool:
        text = real_text(arguments.data, Path(spool))
    write, key = FORMATS[arguments.format]
    flags = ["--data.candidates", str(arguments.data / "candidates.txt"), "--model.name", arguments.system]
    for size in arguments.gigabytes:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"Posts.{arguments.format}")
            write(path, size * 1e9, made_up_posts(*text))
            report, seconds, cpu_seconds, peak = prepare([key, str(path), *flags], Path(folder))
        sentences, clozes = report["made"]["sentences"], report["made"]["train clozes from posts"]
        rate = f"{seconds:.0f} s ({cpu_seconds:.0f} s of CPU), {sentences / seconds:,.0f} sentences a second"
        print(f"{size} GB, {sentences:,} sentences, {clozes:,} clozes: {rate}, peak {peak / 1e9:.2f} GB", flush=True)


if __name__ == "__main__":
    main()
