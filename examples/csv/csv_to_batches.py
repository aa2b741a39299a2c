"""Turns CSV files held in messages into batched writes to a database.

A file's message is acked only when all its rows are committed, so a crash loses none of them.
After `make build`, run it with `.venv/bin/python examples/csv/csv_to_batches.py`.
"""

import csv
import io
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import ackline

Sale = tuple[str, str, int]


def sales_file(shop: str) -> str:
    lines = (f"{shop}-{n},teapot,{n % 10}\n" for n in range(400))
    return "order,item,quantity\n" + "".join(lines)


def read_sales(file: ackline.Message) -> Iterator[Sale]:
    rows = csv.reader(io.StringIO(file.text()))
    if next(rows, None) != ["order", "item", "quantity"]:
        raise ackline.Reject("a sales file needs the columns order, item and quantity")
    for order, item, quantity in rows:
        yield order, item, int(quantity)


def load(client: ackline.Client, warehouse: sqlite3.Connection) -> None:
    batches = 0

    def write(sales: list[Sale]) -> None:
        nonlocal batches
        # A file that is delivered again repeats its rows, so the write must be idempotent.
        with warehouse:
            warehouse.executemany("insert or replace into sales values (?, ?, ?)", sales)
        batches += 1

    report = (
        client.pipeline("files", "warehouse", exit_on_empty=True)
        .flat_map(read_sales)
        .filter(lambda sale: sale[2] > 0)
        .batch(size=500)
        .sink(write)
        .run()
    )

    (rows,) = warehouse.execute("select count(*) from sales").fetchone()
    print(f"{report.acked} files became {rows:,} rows, written in {batches} batches.")
    for number, letter in enumerate(client.dead_letters("files", "warehouse"), 1):
        print(f"Dead letter {number}: {letter.reason}")


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        ackline.connect(Path(folder, "queue.db")) as client,
        closing(sqlite3.connect(Path(folder, "sales.db"), check_same_thread=False)) as warehouse,
    ):
        warehouse.execute("create table sales (id text primary key, item text, quantity integer)")
        client.subscribe("files", "warehouse")
        files = [sales_file("north"), "name,email\n", sales_file("south"), sales_file("west")]
        client.publish_batch("files", files)
        load(client, warehouse)


if __name__ == "__main__":
    main()
