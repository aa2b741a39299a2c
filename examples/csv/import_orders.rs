//! Turns CSV files held in messages into batched writes.
//! A file is acked only once the batches that hold its rows are all written.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use ackline::{ConsumeOptions, HandlerResult, Message, SubscribeOptions};

#[derive(Clone)]
struct Row {
    id: u32,
    quantity: u32,
}

fn csv_file(first_id: u32) -> String {
    let lines: String = (first_id..first_id + 100).map(|id| format!("{id},{}\n", id % 5)).collect();
    format!("id,quantity\n{lines}")
}

fn rows(message: Message) -> HandlerResult<Vec<Row>> {
    let parse = |line: &str| -> HandlerResult<Row> {
        let (id, quantity) = line.split_once(',').ok_or("a row has no quantity")?;
        Ok(Row { id: id.parse()?, quantity: quantity.parse()? })
    };
    message.text()?.lines().skip(1).map(parse).collect()
}

fn main() -> ackline::Result<()> {
    let client = ackline::connect("memory://")?;
    client.subscribe("files", "import", SubscribeOptions::new())?;
    client.publish_batch("files", [0, 100, 200].map(csv_file))?;

    let orders = Arc::new(Mutex::new(HashMap::new()));
    let table = orders.clone();
    // A file can be delivered again, so writing a row twice must do no harm.
    let write = move |batch: Vec<Row>| {
        table.lock().unwrap().extend(batch.iter().map(|row| (row.id, row.quantity)));
        println!("wrote {} rows", batch.len());
        Ok(())
    };
    client
        .pipeline("files", "import", ConsumeOptions::new().exit_on_empty(true))
        .flat_map(rows)
        .filter(|row| Ok(row.quantity > 0))
        .batch(100, None)
        .sink(write)?
        .join(None)?;

    let left = client.stats("files", "import")?.lag;
    println!("{} orders stored, {left} files left", orders.lock().unwrap().len());
    Ok(())
}
