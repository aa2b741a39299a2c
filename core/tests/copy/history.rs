//! A store with every kind of state, and all that can be seen of one.

use std::collections::BTreeMap;
use std::time::Duration;

use ackline::{
    BrowseOptions, LeaseOptions, Message, NackOptions, Outgoing, Rate, Receipt, ScheduleOptions,
    SubscribeOptions, TenantOptions, TopicOptions,
};

use crate::place::Place;

pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);
const ALL: u32 = 10_000;
const ODD: &str = "a {topic} 100% ü'";

fn lease(place: &Place, topic: &str, name: &str, limit: u32) -> Vec<Message> {
    let options = LeaseOptions::new().limit(limit).visibility(HOUR);
    place.client.lease_topic(topic, name, options).unwrap()
}

/// Returns the receipts of some leases that are still open.
pub fn make(place: &Place) -> Vec<Receipt> {
    let (client, new) = (&place.client, SubscribeOptions::new);

    // A log with gaps, and a redriven message that it no longer has.
    client.create_topic("trimmed", TopicOptions::new().retention(MINUTE)).unwrap();
    client
        .create_topic("emptied", TopicOptions::new().retention(MINUTE).max_age(9 * HOUR))
        .unwrap();
    for topic in ["trimmed", "emptied"] {
        place.subscribe(topic, "s");
        client.publish_batch(topic, (0..300).map(|number| number.to_string())).unwrap();
        let mut leased = lease(place, topic, "s", 300);
        if topic == "trimmed" {
            leased.remove(200).nack(NackOptions::new().delay(HOUR)).unwrap();
            leased.drain(7..9).for_each(|it| assert!(it.reject(Some("bad")).unwrap()));
        }
        client.ack_messages(&leased).unwrap();
    }
    place.clock.advance(2 * MINUTE);
    for topic in ["trimmed", "emptied"] {
        client.clean_up(topic).unwrap();
    }
    let dead = client.dead_letters("trimmed", "s", 1, None).unwrap()[0].id();
    client.redrive("trimmed", "s", Some(&[dead])).unwrap();

    // Plain subscriptions that have yet to meet a delay and a priority.
    for (topic, item) in
        [("delayed", Outgoing::new("b").delay(HOUR)), ("urgent", Outgoing::new("b").priority(2))]
    {
        place.subscribe(topic, "s");
        client.publish_batch(topic, [Outgoing::new("a"), item, Outgoing::new("c")]).unwrap();
    }

    client.create_topic("unused", TopicOptions::new()).unwrap();
    place.subscribe("timed", "s");
    client.schedule("timed", "tick", "tock", ScheduleOptions::new().every(HOUR)).unwrap();

    let subscriptions = [
        ("plain", new().max_attempts(2)),
        ("ordered", new().ordered(true)),
        ("fair", new().fair(true).tenant_max_leased(9).rate(Rate::new(1).per(MINUTE).burst(40))),
        ("paused", new()),
    ];
    for (name, options) in &subscriptions {
        client.subscribe(ODD, name, options.clone()).unwrap();
    }
    client.set_tenant(ODD, "fair", "t1", TenantOptions::new().weight(3).max_leased(5)).unwrap();
    client.set_tenant(ODD, "fair", "t2", TenantOptions::new().paused(true)).unwrap();
    let item = |number: u32| {
        let item = Outgoing::new(vec![0, 255, number as u8]).header("n", number.to_string());
        let item = item.key(format!("k{}", number % 20)).tenant(format!("t{}", number % 4));
        item.delay(if number % 50 == 49 { HOUR } else { Duration::ZERO })
    };
    client.publish_batch(ODD, (0..300).map(item)).unwrap();
    let cancelled = client.publish(ODD, item(300)).unwrap();
    client.cancel(ODD, cancelled).unwrap();
    let mut held = Vec::new();
    for (name, _) in subscriptions {
        // These leave notes, which no later call applies before the copy.
        for (number, message) in lease(place, ODD, name, 15).iter().enumerate() {
            match number % 5 {
                0 => assert!(message.ack().unwrap()),
                1 => assert!(message.nack(NackOptions::new().delay(HOUR).reason("why")).unwrap()),
                2 => assert!(message.reject_with_detail(Some("no"), "trace").unwrap()),
                3 => assert!(message.extend(HOUR + MINUTE).unwrap()),
                _ => held.extend(message.receipt()),
            }
        }
    }
    client.pause(ODD, "paused").unwrap();
    place.clock.advance(MINUTE);
    held
}

/// Two topics, with eight messages in all.
pub fn make_small(place: &Place) {
    for topic in ["a", "b"] {
        place.subscribe(topic, "s");
        let item = |text: &'static str| Outgoing::new(text).dedup_id(text).tenant("acme");
        place.client.publish_batch(topic, ["dead", "late", "held", "new"].map(item)).unwrap();
        let leased = lease(place, topic, "s", 3);
        leased[0].reject(None).unwrap();
        leased[1].nack(NackOptions::new().delay(HOUR)).unwrap();
    }
}

fn contents(it: &Message) -> String {
    format!("{:?}", (it.offset(), it.attempt(), it.key(), it.tenant(), it.headers(), it.payload()))
}

/// By topic.
pub fn describe(Place { client, .. }: &Place) -> BTreeMap<String, Vec<String>> {
    let whole = |it: &Message| format!("{} {:?} {}", it.id(), it.published_at(), contents(it));
    let mut all = BTreeMap::new();
    for info in client.list_topics().unwrap() {
        let topic = &info.name;
        let mut lines = vec![format!("{:?}", (&info, client.list_schedules(topic).unwrap()))];
        let log = client.browse(topic, BrowseOptions::new().limit(ALL)).unwrap();
        lines.extend(log.messages.iter().map(whole));
        for subscription in client.list_subscriptions(topic).unwrap() {
            let name = &subscription.name;
            lines.push(format!("{:?}", (&subscription, client.stats(topic, name).unwrap())));
            lines.push(format!("{:?}", client.tenants(topic, name, ALL).unwrap()));
            lines.push(format!("{:?}", client.pending(topic, name, ALL).unwrap()));
            for it in client.dead_letters(topic, name, ALL, None).unwrap() {
                lines.push(format!("{:?}", (whole(&it), &it.reason, &it.detail, it.dead_at)));
            }
        }
        all.insert(info.name, lines);
    }
    all
}

/// Acks `held`, publishes, and works off what is due. Returns what was delivered, in order.
pub fn go_on(place: &Place, held: &[Receipt]) -> Vec<String> {
    let (client, mut delivered) = (&place.client, Vec::new());
    held.iter().for_each(|receipt| assert!(client.ack_message(receipt).unwrap()));
    for topic in client.list_topics().unwrap().into_iter().map(|it| it.name) {
        client.publish(&topic, "afterwards").unwrap();
        for subscription in client.list_subscriptions(&topic).unwrap() {
            while let leased = lease(place, &topic, &subscription.name, 100)
                && !leased.is_empty()
            {
                delivered.extend(leased.iter().map(contents));
                client.ack_messages(&leased).unwrap();
            }
        }
    }
    delivered
}
