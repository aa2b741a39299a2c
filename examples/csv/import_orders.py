"""Turns CSV files held in messages into batched writes.

A file is acked only once the batches that hold its rows are all written.
"""

import csv
import io
import sqlite3
from collections.abc import Iterator

import ackline

database = sqlite3.connect(":memory:", check_same_thread=False)
database.execute("CREATE TABLE orders (id INTEGER PRIMARY KEY, quantity INTEGER)")


def csv_file(first_id: int) -> str:
    lines = (f"{number},{number % 5}\n" for number in range(first_id, first_id + 100))
    return "id,quantity\n" + "".join(lines)


def rows(message: ackline.Message) -> Iterator[dict[str, str]]:
    return csv.DictReader(io.StringIO(message.text()))


def write(batch: list[dict[str, str]]) -> None:
    # A file can be delivered again, so writing a row twice must do no harm.
    with database:
        database.executemany("INSERT OR REPLACE INTO orders VALUES (:id, :quantity)", batch)
    print(f"wrote {len(batch)} rows")


with ackline.connect("memory://") as client:
    client.subscribe("files", "import")
    client.publish_batch("files", [csv_file(first_id) for first_id in (0, 100, 200)])

    consumer = (
        client.pipeline("files", "import", exit_on_empty=True)
        .flat_map(rows)
        .filter(lambda row: row["quantity"] != "0")
        .batch(size=100)
        .sink(write)
    )
    consumer.join()

    (stored,) = database.execute("SELECT count(*) FROM orders").fetchone()
    print(f"{stored} orders stored, {client.stats('files', 'import').lag} files left")
