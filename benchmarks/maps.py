"""The time to lay out a map, and how fast its page responds in headless Chromium."""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

import click
import psutil
from playwright.sync_api import sync_playwright
from quality import EXISTING_FILE, print_header, print_row

import fastw2v

# Pans by a small step in each frame, as a drag does, and returns each frame's milliseconds.
MEASURE_FRAMES = """async () => {
    const plot = Bokeh.index.roots[0].model, range = plot.x_range;
    const durations = [];
    range.have_updated_interactively = true;
    for (let frame = 0; frame < 20; frame++) {
        const start = performance.now(), step = (range.end - range.start) / 500;
        plot.document.interactive_start(plot);
        range.setv({ start: range.start + step, end: range.end + step });
        await new Promise(requestAnimationFrame);
        durations.push(performance.now() - start);
    }
    return durations;
}"""
MEASURE_SEARCH = """() => {
    const input = document.getElementById("search"), start = performance.now();
    input.value = "e";
    input.dispatchEvent(new Event("input"));
    return performance.now() - start;
}"""


def get_browser_cpu_seconds():
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))


def measure_page(path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, start = browser.new_page(offline=True), time.perf_counter()
        page.goto(path.absolute().as_uri())
        page.wait_for_selector("#search:enabled", timeout=120_000)
        print_row("Opening the page", f"{time.perf_counter() - start:.1f} s")
        page.evaluate(MEASURE_FRAMES)  # warm up
        start, durations = get_browser_cpu_seconds(), page.evaluate(MEASURE_FRAMES)
        cpu_seconds = (get_browser_cpu_seconds() - start) / len(durations)
        print_row("Median frame", f"{statistics.median(durations):.0f} ms")
        print_row("CPU time per frame", f"{1000 * cpu_seconds:.0f} ms")
        print_row("Search", f"{page.evaluate(MEASURE_SEARCH):.0f} ms")


@click.command()
@click.argument("model", type=EXISTING_FILE)
@click.option("--limit", default=20_000, show_default=True, help="The number of words.")
def main(model, limit):
    """MODEL is a vector file, or a map's .html page."""
    print_header("step", "result")
    if model.suffix == ".html":
        return measure_page(model)
    vectors = fastw2v.load(model, limit=limit)
    with tempfile.TemporaryDirectory() as directory:
        path, start = Path(directory, "map.html"), time.perf_counter()
        vectors.plot(path=path, all=True)
        print_row(f"Writing {len(vectors):,} points", f"{time.perf_counter() - start:.0f} s")
        print_row("Page size", f"{path.stat().st_size / 1e6:.1f} MB")
        measure_page(path)


if __name__ == "__main__":
    main()
