"""The model server with everything cached, and with four readers at once.

    python benchmarks/serving_speed.py [warm] [prefetch] [readers]

Views are 1,792 × 1,344 px at 0.5 µm/px, on the large slide. A warm step is a `recommend` whose
last view is new to the path, and was prefetched.
"""

import itertools
import statistics
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from figures import Figures, seconds
from large_archive import query_slide, small_library
from search_speed import serving

from napari_shir import Client, Library, View

WIDTH_PX, HEIGHT_PX, TILE_PX = 1792, 1344, 224
SHORT, LONG, ROUNDS = 5, 60, 40
READERS, STEPS, SETTLING_STEPS = 4, 2000, 500
_PREFETCH_S = 0.15


def wander(slide_id: int, count: int, seed: int, reach_px: int = 2 * TILE_PX) -> list[View]:
    """Views that all differ, and share their tiles."""
    corners = np.random.default_rng(seed).integers(0, reach_px, (count, 2))
    return [View(slide_id, x, y, WIDTH_PX, HEIGHT_PX, 20.0) for x, y in corners]


def warm(client: Client, slide_id: int) -> int:
    figures, path = Figures("A step with its view prefetched"), wander(slide_id, LONG - 1, seed=0)
    times_ms = {SHORT: [], LONG: []}
    for number, view in enumerate(wander(slide_id, 2 * ROUNDS, seed=1)):
        length = (SHORT, LONG)[number % 2]  # in turns, so that both meet the same machine
        client.recommend(path[: length - 1])
        client.prefetch([view])
        time.sleep(_PREFETCH_S)
        asked = [*path[: length - 1], view]
        times_ms[length].append(1000 * seconds(lambda views=asked: client.recommend(views)))
    for length, own in times_ms.items():
        figures.check(f"View {length}", own, "≤", 15, " ms")
    ratios = [long / short for short, long in zip(*times_ms.values(), strict=True)]
    figures.check(f"View {LONG} over view {SHORT}", ratios, "≤", 1.2, "×")
    figures.note("Status", [1000 * seconds(client.status) for _ in range(ROUNDS)], " ms")
    figures.note(
        "Prefetch returns in",
        [1000 * seconds(lambda: client.prefetch(path[:9])) for _ in range(ROUNDS)],
        " ms",
    )
    return figures.missed


def prefetching(clients: list[Client], slide_id: int) -> int:
    """All move to new tissue at once, and rest for twice as long as it takes to encode it all."""
    figures = Figures(f"{READERS} readers who each prefetch a view")
    places = (View(slide_id, x * WIDTH_PX, 3 * HEIGHT_PX, WIDTH_PX, HEIGHT_PX) for x in range(55))
    cold_s = [seconds(lambda: clients[0].recommend([next(places)])) for _ in range(3)]
    figures.note("A step with no prefetch", [1000 * each for each in cold_s], " ms")
    steps_ms: list[list[float]] = [[] for _ in clients]
    for _ in range(3):
        views = [next(places) for _ in clients]
        for client, view in zip(clients, views, strict=True):
            client.prefetch([view])
        time.sleep(2 * READERS * statistics.median(cold_s))
        for own, client, view in zip(steps_ms, clients, views, strict=True):
            own.append(1000 * seconds(partial(client.recommend, [view])))
    for number, own in enumerate(steps_ms, 1):
        figures.check(f"The step of reader {number} to move", own, "≤", 25, " ms")
    return figures.missed


def readers(clients: list[Client], slide_id: int, server) -> int:
    figures = Figures(f"{READERS} readers on one server")
    places = (
        View(slide_id, x * WIDTH_PX, y * HEIGHT_PX, WIDTH_PX, HEIGHT_PX)
        for y in range(5, 55)
        for x in range(55)
    )

    def cold_step_s(client: Client, view: View) -> float:
        return seconds(lambda: client.recommend([view]))

    clients[0].recommend(seen := wander(slide_id, SHORT, seed=2))
    alone_s = [cold_step_s(clients[1], next(places)) for _ in range(3)]
    long_path = threading.Thread(
        target=clients[0].recommend, args=[[*itertools.islice(places, 20)]]
    )
    long_path.start()
    beside_s, warm_ms = [], []
    while long_path.is_alive():
        warm_ms += [1000 * seconds(lambda c=client: c.recommend(seen)) for client in clients[2:]]
        beside_s.append(cold_step_s(clients[1], next(places)))
    figures.note("A cold step alone", alone_s, " s")
    slowing = [each / statistics.median(alone_s) for each in beside_s]
    figures.check("  beside another's cold path of 20 views", slowing, "≤", 3, "×")
    figures.check("A warm step beside that path", warm_ms, "≤", 100, " ms")

    resident_mb, done = [], itertools.count(1)

    def read(number: int) -> list[float]:
        views, times_s = wander(slide_id, STEPS // READERS, seed=3 + number), []
        for step in range(len(views)):
            path = views[step - step % LONG : step + 1]
            times_s.append(seconds(lambda p=path: clients[number].recommend(p)))
            if next(done) >= SETTLING_STEPS:
                resident_mb.append(server.memory_info().rss / 1e6)
        return times_s

    with ThreadPoolExecutor(READERS) as pool:
        means_s = list(map(statistics.mean, pool.map(read, range(READERS))))
    figures.note(
        f"Each reader's mean of {STEPS // READERS} new views", [1000 * s for s in means_s], " ms"
    )
    figures.check(
        "The slowest reader over the fastest", [max(means_s) / min(means_s)], "≤", 1.5, "×"
    )
    early, late = statistics.median(resident_mb[:100]), statistics.median(resident_mb[-100:])
    figures.note(f"Memory at step {SETTLING_STEPS}", [early], " MB")
    figures.check(f"  at step {STEPS:,}, over that", [late / early], "≤", 1.05, "×")
    return figures.missed


def main(parts: list[str]) -> int:
    root, missed = small_library(), 0
    slide_id = query_slide(Library(root))
    with serving(root) as (client, server):
        client.prepare()
        if "warm" in parts:
            missed += warm(client, slide_id)
        clients = [Client.for_library(root) for _ in range(READERS)]
        if "prefetch" in parts:
            missed += prefetching(clients, slide_id)
        if "readers" in parts:
            missed += readers(clients, slide_id, server)
    return min(1, missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or ["warm", "prefetch", "readers"]))
