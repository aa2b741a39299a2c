//! The rows that only a copy between stores reads or writes as they are.

use crate::PostgresStore;
use crate::connection::Connection;
use crate::schema::Schema;
use crate::statement::{Statement, bigint, column};
use crate::values::Uuid;
use ackline_backend::{Deadline, DedupPage};
use ackline_rules::delivery::copying::{Copied, DedupKey, DedupUse};
use ackline_rules::{MessageId, Result};

pub fn digest(topic: &str, key: &DedupKey) -> Option<Uuid> {
    match key {
        DedupKey::Whole(dedup_id) => Some(Uuid::of_dedup_id(topic, dedup_id)),
        DedupKey::TopicDigest(digest) => Some(Uuid(*digest)),
        DedupKey::Shortened(_) | DedupKey::Digest(_) => None,
    }
}

pub fn statements<'a>(schema: &Schema, topic: &'a str, copied: &'a Copied) -> Vec<Statement<'a>> {
    let Copied { bounds, chunks, dedup_uses } = copied;
    let on_topic = |text| Statement::new(schema.expand(text)).arg(topic);
    let bounds = bounds.map(|(delays, priority_end)| {
        let text = "UPDATE ackline.topics
            SET delayed_end = $2, delayed_until = $3, priority_end = $4 WHERE name = $1";
        on_topic(text).arg(bigint(delays.end)).arg(delays.until).arg(bigint(priority_end))
    });
    let chunks = (!chunks.is_empty()).then(|| {
        let text = "INSERT INTO ackline.chunks (topic_id, first, last, published_at, count, body)
            SELECT (SELECT ackline.topic_id($1)), * FROM unnest($2, $3, $4, $5, $6)";
        on_topic(text)
            .each(chunks, |chunk| bigint(chunk.outline.first))
            .each(chunks, |chunk| bigint(chunk.outline.last))
            .each(chunks, |chunk| chunk.outline.published_at)
            .each(chunks, |chunk| chunk.outline.count as i32)
            .each(chunks, |chunk| &chunk.body[..])
    });
    let uses = dedup_uses.iter().filter_map(|it| Some((digest(topic, &it.key)?, it)));
    let uses: Vec<_> = uses.collect();
    let uses = (!uses.is_empty()).then(|| {
        let text = "INSERT INTO ackline.dedup_ids (topic_id, digest, message, at)
            SELECT (SELECT ackline.topic_id($1)), * FROM unnest($2, $3, $4)
            ON CONFLICT (digest) DO UPDATE
            SET topic_id = excluded.topic_id, message = excluded.message, at = excluded.at";
        on_topic(text)
            .each(&uses, |(digest, _)| *digest)
            .each(&uses, |(_, it)| Uuid(it.message.0))
            .each(&uses, |(_, it)| it.at)
    });
    [bounds, chunks, uses].into_iter().flatten().collect()
}

impl PostgresStore {
    /// `from` is the time and the digest of the last row read.
    pub(super) fn dedup_page(&self, topic: &str, from: &[u8], by: &Deadline) -> Result<DedupPage> {
        let at = from.first_chunk().map_or(-1, |at| i64::from_be_bytes(*at));
        let after = Uuid(from.last_chunk().copied().unwrap_or_default());
        let text = self.target.schema.expand(
            "SELECT digest, message, at FROM ackline.dedup_ids
             WHERE topic_id = (SELECT ackline.topic_id($1)) AND at >= $2 AND (at, digest) > ($2, $3)
             ORDER BY at, digest LIMIT $4",
        );
        let select = |_: &mut Connection| {
            Ok(Statement::new(&text).arg(topic).arg(at).arg(after).arg(bigint(DedupPage::SIZE)))
        };
        let mut page = DedupPage::default();
        for row in self.commit_repeatably(by, select)? {
            let (Uuid(digest), Uuid(id), at) =
                (column(&row, 0)?, column(&row, 1)?, column(&row, 2)?);
            page.uses.push(DedupUse {
                key: DedupKey::TopicDigest(digest),
                message: MessageId(id),
                at,
            });
            page.next = Some([&i64::to_be_bytes(at)[..], &digest].concat());
        }
        Ok(page)
    }
}
