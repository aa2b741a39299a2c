//! Taking messages out of the log, with their labels and their items in the index of ids.

use super::ledger::{Edits, pair_changes};
use super::locate::IdIndex;
use super::record::Stored;
use super::rows::{Chunk, Offset, Outline};
use super::topic::Topic;
use super::view::{TopicChanges, View};
use crate::Result;

pub(super) struct Trimming {
    /// How many messages it has taken out.
    pub count: u64,
    /// None at or after this offset.
    end: Offset,
    rewritten: Vec<Chunk>,
    deleted: Vec<Offset>,
    index: IdIndex,
}

impl Trimming {
    pub fn new(topic: &Topic) -> Self {
        let (rewritten, deleted) = Default::default();
        Self { count: 0, end: 0, rewritten, deleted, index: IdIndex::of(topic) }
    }

    /// For a chunk that the index of ids does not cover, and that therefore need not be read.
    pub fn delete(&mut self, chunk: &Outline) {
        (self.count, self.end) =
            (self.count + u64::from(chunk.count), self.end.max(chunk.last + 1));
        self.deleted.push(chunk.last);
    }

    /// Keeps only the messages that `is_kept` accepts, which is all from `kept_from` on.
    pub fn thin(
        &mut self,
        topic: &Topic,
        chunk: &Chunk,
        kept_from: Offset,
        is_kept: impl Fn(Offset) -> bool,
    ) {
        let mut survivors = Vec::<Stored>::new();
        chunk.unpack(is_kept, &mut survivors);
        self.index.trim(topic, chunk, &survivors);
        if survivors.is_empty() {
            self.delete(&chunk.outline);
        } else if survivors.len() < chunk.outline.count as usize {
            self.count += u64::from(chunk.outline.count) - survivors.len() as u64;
            self.end = self.end.max(kept_from.min(chunk.outline.last + 1));
            self.rewritten.push(chunk.keeping(&survivors));
        }
    }

    /// Adds all that must be written of the topic to `changes`.
    pub fn finish(
        mut self,
        view: &mut dyn View,
        mut topic: Topic,
        changes: &mut TopicChanges,
    ) -> Result<()> {
        self.deleted.sort_unstable();
        let labels = topic.label_keys(view, &self.deleted)?;
        let mut edits: Edits = labels.into_iter().map(|key| (key, None)).collect();
        self.index.finish(view, &topic, &mut edits)?;
        topic.state.dense_from = topic.state.dense_from.max(self.end);
        (changes.row, changes.pairs) = (topic.changes().row, pair_changes(edits));
        (changes.rewrite, changes.delete_chunks) = (self.rewritten, self.deleted);
        Ok(())
    }
}
