//! The replies of Redis. A loopback proxy in front of the test server changes one value in one of
//! them. It makes no error and no redirection, so the client is never sent to another address.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use ackline::{Client, ConnectOptions, Durability};
use ackline_engine::hooks::{ConnectHooks, ManualClock};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use redis::{Parser, Value, cmd};

use crate::exercise::exercise;
use crate::{scenario, servers};
use ackline_fuzzing::{Edits, binary_edits, seeded, text_edits};

const TOPICS: &[&str] =
    &["dead", "dedup", "delayed", "lapsed", "ordered", "partly cleaned", "retries"];
const NUMBERS: &[i64] = &[0, 1, -1, 129, 1 << 31, (1 << 32) - 1, 1 << 53, i64::MAX, i64::MIN];
const WORDS: &[&str] = &[" ", "\n", "-", "0", "9", "4294967295", "18446744073709551615"];

#[derive(Debug, Clone)]
enum Damage {
    /// To a number, or else to bytes.
    Change(i64, Edits),
    Nil,
    Wrapped,
    /// To a list, or else as `Nil`.
    Shortened,
}

/// How many replies pass first, which value of the next one is hit, and how.
type Plan = (usize, Index, Damage);

fn plans() -> impl Strategy<Value = Plan> {
    let edits = prop_oneof![binary_edits(), text_edits(WORDS)];
    let change = (select(NUMBERS), edits).prop_map(|(number, edits)| Damage::Change(number, edits));
    let damage =
        prop_oneof![8 => change, 1 => select(&[Damage::Nil, Damage::Wrapped, Damage::Shortened])];
    (0..40usize, any::<Index>(), damage)
}

fn count(value: &Value) -> usize {
    1 + if let Value::Array(items) = value { items.iter().map(count).sum() } else { 0 }
}

/// Writes `value`, with the damage done to the one that is `before` values into it.
fn encode(value: &Value, before: &mut isize, damage: &Damage, out: &mut Vec<u8>) {
    *before -= 1;
    let damaged = (*before == -1).then(|| match (damage, value) {
        (Damage::Change(number, _), Value::Int(_)) => Value::Int(*number),
        (Damage::Change(_, edits), Value::BulkString(bytes)) => {
            Value::BulkString(edits.apply(bytes))
        }
        (Damage::Shortened, Value::Array(items)) => Value::Array(items[..items.len() / 2].to_vec()),
        (Damage::Wrapped, _) => Value::Array(vec![value.clone()]),
        _ => Value::Nil,
    });
    match damaged.as_ref().unwrap_or(value) {
        Value::Nil => out.extend(b"$-1\r\n"),
        Value::Okay => out.extend(b"+OK\r\n"),
        Value::Int(number) => write!(out, ":{number}\r\n").unwrap(),
        Value::SimpleString(text) => write!(out, "+{text}\r\n").unwrap(),
        Value::ServerError(e) => {
            write!(out, "-{} {}\r\n", e.code(), e.details().unwrap_or("")).unwrap()
        }
        Value::BulkString(bytes) => {
            out.extend([format!("${}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat());
        }
        Value::Array(items) => {
            write!(out, "*{}\r\n", items.len()).unwrap();
            items.iter().for_each(|item| encode(item, before, damage, out));
        }
        other => panic!("{other:?} is not of the protocol's second version"),
    }
}

fn relay(mut client: TcpStream, plan: Arc<Mutex<Option<Plan>>>) {
    let mut server =
        TcpStream::connect(&*servers::url("redis:").socket_addrs(|| None).unwrap()).unwrap();
    let (mut from, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
    [&client, &server].iter().for_each(|socket| socket.set_nodelay(true).unwrap());
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(size @ 1..) = from.read(&mut buffer)
            && to.write_all(&buffer[..size]).is_ok()
        {}
        let _ = to.shutdown(Shutdown::Both);
    });
    thread::spawn(move || {
        let mut parser = Parser::new();
        while let Ok(reply) = parser.parse_value(&mut server) {
            let is_due =
                |(passing, ..): &mut Plan| std::mem::replace(passing, passing.wrapping_sub(1)) == 0;
            let (mut before, damage) = match plan.lock().unwrap().take_if(is_due) {
                Some((_, place, damage)) => (place.index(count(&reply)) as isize, damage),
                None => (-1, Damage::Nil),
            };
            let mut bytes = Vec::new();
            encode(&reply, &mut before, &damage, &mut bytes);
            if client.write_all(&bytes).is_err() {
                break;
            }
        }
    });
}

/// Sends a command for each key that has this prefix.
fn for_each_key(prefix: &str, command: impl Fn(&mut redis::Pipeline, &str)) {
    let server = redis::Client::open(servers::url("redis:").as_str()).unwrap();
    let (mut connection, mut commands) = (server.get_connection().unwrap(), redis::pipe());
    let keys: Vec<String> = cmd("KEYS").arg(format!("{prefix}*")).query(&mut connection).unwrap();
    keys.iter().for_each(|key| command(&mut commands, key));
    commands.cmd("PING").exec(&mut connection).unwrap();
}

#[test]
fn a_changed_reply_causes_errors_and_nothing_worse() {
    let sound = servers::fresh_name();
    scenario::fill(&format!("{}?prefix={sound}", servers::url("redis:")));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (proxy, shared) = (listener.local_addr().unwrap(), Arc::new(Mutex::new(None)));
    let plan = shared.clone();
    thread::spawn(move || {
        listener.incoming().for_each(|client| relay(client.unwrap(), plan.clone()))
    });
    let remove = |prefix: &str| for_each_key(prefix, |all, key| _ = all.cmd("UNLINK").arg(key));

    let config = ProptestConfig { max_shrink_iters: 0, ..seeded(150) };
    proptest!(config, |(topic in select(TOPICS), plan in plans())| {
        let prefix = servers::fresh_name();
        for_each_key(&(sound.clone() + ":{" + topic + "}"), |all, key| {
            all.cmd("COPY").arg(key).arg(key.replace(&sound, &prefix));
        });
        *shared.lock().unwrap() = Some(plan);
        let clock = ManualClock::starting_at(scenario::moment());
        let options = ConnectOptions::new().url(format!("redis://{proxy}?prefix={prefix}"));
        let options = options.durability(Durability::Relaxed).timeout(Duration::from_secs(1));
        if let Ok(client) = Client::connect(options.clock(clock.clone())) {
            exercise(client, clock, topic.to_owned());
        }
        remove(&prefix);
    });
    remove(&sound);
}
