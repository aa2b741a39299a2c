//! Stored messages with a changed byte. They become dead letters, and the others go on.

use rusqlite::Connection;

use crate::harness::proxy::Proxy;
use crate::harness::*;

cases![
    a_changed_payload_is_a_dead_letter_however_it_is_reached,
    a_damaged_letter_is_not_delivered_by_a_redrive,
    damaged_framing_holds_up_no_other_chunk,
];

/// From the start of a keyless record to its payload.
const FIXED_PART: usize = 30;

/// Publishes one batch, and changes it as it is stored. `change` gets the bytes and the place of
/// the payload "pay 300" in them.
fn publish_damaged(w: &World, items: Vec<Outgoing>, change: fn(&mut [u8], usize)) {
    let damage = move |bytes: &mut [u8]| {
        if let Some(place) = bytes.windows(7).position(|window| window == b"pay 300") {
            change(bytes, place);
        }
    };
    if w.kind == Kind::Server {
        let proxy = Proxy::before(w);
        proxy.change_requests(damage);
        proxy.client(w).publish_batch(T, items).unwrap();
        return;
    }
    w.publish_batch(T, items).unwrap();
    let sql = Connection::open(&w.url).unwrap();
    let newest = "SELECT id, body FROM chunk ORDER BY id DESC";
    let (id, mut body): (i64, Vec<u8>) = sql.query_row(newest, [], |row| row.try_into()).unwrap();
    damage(&mut body);
    sql.execute("UPDATE chunk SET body = ? WHERE id = ?", (body, id)).unwrap();
}

fn triple_the_amount(bytes: &mut [u8], place: usize) {
    bytes[place + 4] = b'9';
}

fn a_changed_payload_is_a_dead_letter_however_it_is_reached(w: &World) {
    w.subscribe(T, "leased", SubscribeOptions::new()).unwrap();
    w.subscribe(T, "ordered", ordered()).unwrap();
    w.subscribe(T, "read", SubscribeOptions::new()).unwrap();
    publish_damaged(w, ["pay 100", "pay 300", "pay 500"].map(keyed).into(), triple_the_amount);

    assert_eq!(texts(&w.drain("leased")), ["pay 100", "pay 500"]);
    assert_eq!(texts(&w.drain("ordered")), ["pay 100", "pay 500"]);
    assert_eq!(texts(&w.read_topic(T, "read", 10).unwrap()), ["pay 100", "pay 500"]);
    for name in ["leased", "ordered", "read"] {
        let [letter] = &w.dead_letters(T, name, 10, None).unwrap()[..] else { panic!("{name}") };
        assert_eq!((letter.offset(), letter.text().unwrap()), (1, "pay 900"));
        assert!(letter.reason.as_ref().unwrap().contains("does not match its checksum"));
    }
}

fn a_damaged_letter_is_not_delivered_by_a_redrive(w: &World) {
    w.create_topic(T, retention(0)).unwrap();
    w.fill(["fine"]);
    publish_damaged(w, vec!["pay 300".into(), "fine too".into()], triple_the_amount);
    assert_eq!(texts(&w.drain(S)), ["fine", "fine too"]);
    w.clean_up(T).unwrap();
    assert_eq!(w.redrive(T, S, None).unwrap(), 1);
    assert_eq!(texts(&w.take(10)), NONE);
    assert_eq!(w.counts(), [0, 0, 0, 1]);
}

fn damaged_framing_holds_up_no_other_chunk(w: &World) {
    w.fill(["before"]);
    let items = vec!["first".into(), "pay 300".into(), "third".into()];
    publish_damaged(w, items, |bytes, place| bytes[place - FIXED_PART - 3] = 0x7f);
    w.fill(["after"]);

    assert_eq!(texts(&w.drain(S)), ["before", "first", "after"]);
    let letters = w.dead();
    assert_eq!(Vec::from_iter(letters.iter().map(|letter| letter.offset())), [2, 3]);
    assert!(letters[0].reason.as_ref().unwrap().contains("cannot be found in its chunk"));
    assert_eq!(w.counts(), [0, 0, 0, 2]);
}
