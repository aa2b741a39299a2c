"""Measures Ackline and prints Markdown tables. Start it with `make bench`; see README.md."""

import argparse
import os
import platform
import time

from common import Settings, printed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the rows that match every word")
    parser.add_argument("--profile", default="release", help="the build that is being measured")
    parser.add_argument("--rounds", type=int, default=3, help="runs behind each median")
    parser.add_argument("--scale", type=float, default=1, help="multiplies counts and durations")
    parser.add_argument("--record", action="store_true", help="rewrite docs/performance.md")
    settings = Settings(**vars(parser.parse_args()))
    if settings.record and (settings.words or settings.profile != "release"):
        parser.error("--record needs every row, on a release build")

    # Imported late, because each child process imports this file again.
    import across_languages
    import compare
    import growth
    import on_kafka
    import traffic

    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"# Ackline, {settings.profile} build, on {machine}")
    began = time.monotonic()
    for part in (compare, on_kafka, traffic, across_languages, growth):
        part.run(settings)
    if not settings.matched:
        parser.error(f"no row matches {' '.join(settings.words)}; bench/README.md lists them")
    print(f"\nMedians of {settings.rounds} rounds. The run took {time.monotonic() - began:.0f} s.")
    if settings.record:
        import record

        record.write("".join(printed))


if __name__ == "__main__":
    main()
