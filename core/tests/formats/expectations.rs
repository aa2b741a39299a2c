//! What the scenario's data must give, exactly. A message is written `offset:text#attempt`.

use ackline::{Client, LeaseOptions, Message, Outgoing, PendingState, Position, SubscribeOptions};
use ackline_engine::hooks::ManualClock;

use crate::scenario::{AWKWARD, Notes, S, connect, moment, secs};

const NONE: [&str; 0] = [];

struct Reader<'a> {
    client: Client,
    clock: ManualClock,
    notes: &'a Notes,
}

pub fn drain(url: &str, notes: &Notes) {
    let (client, clock) = connect(url);
    let reader = Reader { client, clock, notes };
    reader.settings();
    reader.counts();
    reader.contents();
    reader.reasons();
    reader.receipts();
    reader.what_is_ready();
    reader.key_order();
    reader.dead_letters();
    reader.as_time_passes();
    reader.offsets_go_on();
    reader.client.close();
}

impl Reader<'_> {
    fn describe(&self, message: &Message) -> String {
        let (offset, attempt) = (message.offset(), message.attempt());
        assert_eq!(message.id().to_string(), self.notes.ids[message.topic()][offset as usize]);
        format!("{offset}:{}#{attempt}", message.text().unwrap_or("bytes"))
    }

    /// Leases once, and acks.
    fn take(&self, topic: &str, name: &str) -> Vec<String> {
        let messages =
            self.client.lease_topic(topic, name, LeaseOptions::new().limit(500)).unwrap();
        assert!(!self.client.ack_messages(&messages).unwrap().contains(&false));
        messages.iter().map(|message| self.describe(message)).collect()
    }

    fn ack(&self, receipt: &str) -> bool {
        self.client.ack_message(&self.notes.receipts[receipt]).unwrap()
    }

    fn settings(&self) {
        let topics = self.client.list_topics().unwrap();
        let topics = topics.iter().map(|topic| {
            let durations = [Some(topic.retention), topic.max_age, Some(topic.dedup_window)];
            (topic.name.as_str(), topic.next_offset, durations.map(|d| d.map(|d| d.as_secs())))
        });
        let (usual, brief) = ([Some(3600), None, Some(300)], [Some(0), None, Some(300)]);
        let expected = [
            ("alone", 3, usual),
            (AWKWARD, 1, usual),
            ("dead", 3, brief),
            ("dedup", 2, [Some(3600), None, Some(1500)]),
            ("delayed", 3, usual),
            ("emptied", 10, brief),
            ("expired", 3, [Some(7), Some(900), Some(300)]),
            ("isolated", 2, usual),
            ("lapsed", 2, usual),
            ("ordered", 7, usual),
            ("partly cleaned", 10, brief),
            ("plain", 134, usual),
            ("retries", 5, usual),
        ];
        assert_eq!(topics.collect::<Vec<_>>(), expected);

        let subscriptions = |topic| {
            let listed = self.client.list_subscriptions(topic).unwrap().into_iter();
            Vec::from_iter(listed.map(|s| (s.name, s.max_attempts, s.ordered, s.paused)))
        };
        let plain = [
            ("cursor", 10, false),
            ("leased", 10, false),
            ("paused", 0, true),
            ("unread", 10, false),
        ];
        assert_eq!(
            subscriptions("plain"),
            plain.map(|(n, most, paused)| (n.to_owned(), most, false, paused))
        );
        assert_eq!(subscriptions("ordered"), [(S.to_owned(), 10, true, false)]);
        assert_eq!(subscriptions("retries"), [(S.to_owned(), 3, false, false)]);
        assert!(subscriptions("dedup").is_empty());
    }

    fn counts(&self) {
        // Ready, leased, delayed, dead, expired, and the committed offset.
        let expected = [
            ("alone", S, [2, 1, 0, 0, 0, 0]),
            (AWKWARD, AWKWARD, [0, 1, 0, 0, 0, 0]),
            ("dead", S, [1, 0, 0, 2, 0, 2]),
            ("delayed", "parked", [0, 0, 2, 0, 0, 0]),
            ("delayed", "unread", [1, 0, 2, 0, 0, 0]),
            ("emptied", S, [0, 0, 0, 0, 0, 10]),
            ("expired", S, [1, 0, 0, 0, 2, 2]),
            ("isolated", S, [2, 0, 0, 0, 0, 0]),
            ("ordered", S, [5, 1, 0, 0, 0, 0]),
            ("partly cleaned", S, [0, 2, 0, 0, 0, 3]),
            ("plain", "cursor", [3, 0, 0, 0, 0, 131]),
            ("plain", "leased", [3, 3, 0, 0, 0, 5]),
            ("plain", "paused", [134, 0, 0, 0, 0, 0]),
            ("retries", S, [2, 2, 1, 0, 0, 0]),
        ];
        for (topic, name, expected) in expected {
            let s = self.client.stats(topic, name).unwrap();
            let counts = [s.ready, s.leased, s.delayed, s.dead, s.expired, s.committed_offset];
            assert_eq!(counts, expected, "{name} of {topic}");
        }
        assert_eq!(self.client.stats("alone", S).unwrap().oldest_age, Some(secs(1000)));
    }

    fn contents(&self) {
        let read = self.client.read_topic("plain", "unread", 4).unwrap();
        let payloads: Vec<_> = read.iter().map(Message::payload).collect();
        assert_eq!(payloads, [&b""[..], &Vec::from_iter(0..=255)[..], b"keyed", b"empty key"]);
        let keys: Vec<_> = read.iter().map(Message::key).collect();
        assert_eq!(keys, [None, None, Some("kéy\0"), Some("")]);
        let headers =
            [("h", "é😀"), ("", "")].map(|(name, value)| (name.to_owned(), value.to_owned()));
        assert_eq!(read[2].headers(), ackline::Headers::from(headers));
        assert!(read.iter().all(|message| message.published_at() == moment()));
    }

    fn reasons(&self) {
        use PendingState::{Blocked, Delayed, Leased, Ready};

        let pending = self.client.pending("retries", S, 10).unwrap();
        assert!(pending.iter().all(|p| p.holder.is_some() == (p.state == Leased)));
        let pending = pending.iter().map(|p| (p.state, p.attempt, p.due_at, p.reason.as_deref()));
        let after = |seconds| Some(moment() + secs(seconds));
        let expected = [
            (Leased, 2, after(60), Some("once")),
            (Delayed, 1, after(50), Some("not yét")),
            (Ready, 1, None, None),
            (Ready, 0, None, None),
            (Leased, 1, after(90), None),
        ];
        assert_eq!(pending.collect::<Vec<_>>(), expected);
        let states = self.client.pending("ordered", S, 10).unwrap().into_iter().map(|p| p.state);
        assert_eq!(states.collect::<Vec<_>>(), [Leased, Blocked, Ready, Blocked, Blocked, Blocked]);
    }

    fn receipts(&self) {
        assert_eq!(["acked", "replaced"].map(|name| self.ack(name)), [false; 2]);
        let live = ["in a run", "second attempt", "awkward", "lapsed"];
        assert_eq!(live.map(|name| self.ack(name)), [true; 4]);
        assert_eq!(live.map(|name| self.ack(name)), [false; 4]);
    }

    fn what_is_ready(&self) {
        let first = ["0:#1", "1:bytes#1", "2:keyed#1", "3:empty key#1"].map(str::to_owned);
        let all = Vec::from_iter(first.into_iter().chain((4..134).map(|n| format!("{n}:{n}#1"))));
        assert_eq!(self.take("plain", "unread"), all);
        assert_eq!(self.take("plain", "cursor"), all[131..]);
        assert_eq!(self.take("plain", "leased"), ["131:131#2", "132:132#1", "133:133#1"]);
        assert_eq!(self.take("plain", "paused"), NONE);
        self.client.resume("plain", "paused").unwrap();
        assert_eq!(self.take("plain", "paused"), all);

        assert_eq!(self.take("retries", S), ["2:nacked#2", "3:released#1"]);
        assert_eq!(self.take("lapsed", S), ["1:again#2"]);
        assert_eq!(self.take("delayed", "unread"), ["1:now#1"]);
        assert_eq!(self.take("expired", S), ["2:young#1"]);
        assert_eq!([(); 2].map(|()| self.take("alone", S)), [["1:y#2"], ["2:z#2"]]);
        assert_eq!([(); 2].map(|()| self.take("isolated", S)), [["0:p#2"], ["1:q#2"]]);
    }

    fn key_order(&self) {
        assert_eq!(self.take("ordered", S), ["3:b2#1"]);
        assert_eq!(self.take("ordered", S), ["6:b3#1"]);
        assert_eq!(self.take("ordered", S), NONE);
        assert!(self.ack("a1"));
        assert_eq!([(); 3].map(|()| self.take("ordered", S)), [["2:a2#1"], ["4:a3#1"], ["5:a4#1"]]);
    }

    fn dead_letters(&self) {
        let letters = self.client.dead_letters("dead", S, 10, None).unwrap();
        let seen =
            letters.iter().map(|l| (self.describe(&l.message), l.reason.as_deref(), l.dead_at));
        let expected = [("0:rejected#1", Some("bad é")), ("1:nacked#1", None)];
        assert_eq!(
            Vec::from_iter(seen),
            expected.map(|(text, why)| (text.to_owned(), why, moment()))
        );
        assert_eq!(
            (letters[0].message.key(), &*letters[0].message.headers()["h"]),
            (Some("k"), "v")
        );
        assert_eq!(self.take("dead", S), ["2:redriven#1"]);
        assert_eq!(self.client.redrive("dead", S, None).unwrap(), 2);
        assert_eq!(self.take("dead", S), ["0:rejected#1", "1:nacked#1"]);
    }

    fn as_time_passes(&self) {
        let reach = |seconds| {
            self.clock.advance((moment() + secs(seconds)).duration_since(self.clock.now()).unwrap())
        };
        let due: [(u64, &str, &str, &[&str]); 7] = [
            (50, "retries", S, &["1:waiting#2"]),
            (60, "plain", "leased", &["6:6#2", "129:129#2"]),
            (60, "partly cleaned", S, &["3:3#2", "7:7#2"]),
            (90, "retries", S, &["4:extended#2"]),
            (100, "delayed", "parked", &["2:soon#1"]),
            (200, "delayed", "parked", &["0:later#1"]),
            (200, "delayed", "unread", &["0:later#1", "2:soon#1"]),
        ];
        for (seconds, topic, name, expected) in due {
            if self.clock.now() < moment() + secs(seconds) {
                reach(seconds - 1);
                assert_eq!(self.take(topic, name), NONE, "{name} of {topic}, early");
                reach(seconds);
            }
            assert_eq!(self.take(topic, name), expected, "{name} of {topic}");
        }
        let letters = self.client.dead_letters("alone", S, 10, None).unwrap();
        assert_eq!(Vec::from_iter(letters.iter().map(|l| self.describe(&l.message))), ["0:x#2"]);
        assert!(!self.ack("alone"));

        let repeats = || {
            let items = ["older", "newer é"].map(|id| Outgoing::new("again").dedup_id(id));
            let ids = self.client.publish_batch("dedup", items).unwrap();
            [0, 1].map(|index| ids[index].to_string() == self.notes.ids["dedup"][index])
        };
        reach(499);
        assert_eq!(repeats(), [true, true]);
        reach(500);
        assert_eq!(repeats(), [false, true]);
    }

    fn offsets_go_on(&self) {
        self.client.seek("plain", "cursor", Position::Time(moment())).unwrap();
        assert_eq!(self.take("plain", "cursor").len(), 134);
        for topic in self.client.list_topics().unwrap() {
            for subscription in self.client.list_subscriptions(&topic.name).unwrap() {
                assert_eq!(self.client.stats(&topic.name, &subscription.name).unwrap().lag, 0);
            }
            let options = SubscribeOptions::new().start(Position::Latest);
            self.client.subscribe(&topic.name, "new", options).unwrap();
            self.client.publish(&topic.name, "new").unwrap();
            let read = self.client.read_topic(&topic.name, "new", 10).unwrap();
            assert_eq!(Vec::from_iter(read.iter().map(Message::offset)), [topic.next_offset]);
        }
    }
}
