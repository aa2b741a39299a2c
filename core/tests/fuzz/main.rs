//! Seeded mutation fuzzing through the public API. URLs and SQS envelopes have their targets beside
//! their parsers, in files named `fuzz.rs`.

mod calls;
mod exercise;
#[allow(dead_code, reason = "it is shared with another test program")]
#[path = "../formats/flow_and_time.rs"]
mod flow_and_time;
mod receipts;
mod redis_replies;
#[path = "../formats/scenario.rs"]
mod scenario;
#[allow(dead_code, reason = "it is shared with another test program")]
#[path = "../formats/servers.rs"]
mod servers;
#[allow(dead_code, reason = "it is shared with another test program")]
#[path = "../formats/since_format_2.rs"]
mod since_format_2;
mod stored;
