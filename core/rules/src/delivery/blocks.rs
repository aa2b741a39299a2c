//! A sorted set of number pairs, stored a few hundred to a row.
//!
//! A row costs a store far more than its bytes do. So the set is cut into blocks, like the leaves
//! of a B-tree. A block's key is its upper bound, and a pair belongs to the first block whose bound
//! is not below it. A block with no bytes holds just its bound, which is how format 1 stored each.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;

use super::format;
use super::keys::{Space, field};
use super::ledger::Edits;
use super::rows::Pair;
use super::view::Scan;
use crate::{Error, Result};

const BLOCK_ITEMS: usize = 512;
/// A low guess at how many items a block holds.
const FEW_ITEMS: usize = BLOCK_ITEMS / 4;
pub const LAST: Item = (u64::MAX, u64::MAX);

/// A group, and a number within it.
pub type Item = (u64, u64);

/// Answers scans of the keyspace that holds the blocks.
pub type Read<'a> = dyn FnMut(&[Scan]) -> Result<Vec<Vec<Pair>>> + 'a;

pub struct BlockSet {
    space: Space,
    /// At most this many items are stored.
    stored_items: usize,
    blocks: BTreeMap<Item, Block>,
    /// Items that were added (`true`) or removed, and whose blocks may not be loaded yet.
    edits: Vec<(Item, bool)>,
}

struct Block {
    items: Vec<Item>,
    /// The lowest item that is known to belong here.
    from: Item,
    is_stored: bool,
    is_changed: bool,
}

impl BlockSet {
    pub fn new(space: Space, stored_items: usize) -> Self {
        let mut set = Self { space, stored_items, blocks: BTreeMap::new(), edits: Vec::new() };
        if stored_items == 0 {
            set.adopt_end((0, 0));
        }
        set
    }

    pub fn insert(&mut self, item: Item) {
        self.edits.push((item, true));
    }

    pub fn remove(&mut self, item: Item) {
        self.edits.push((item, false));
    }

    /// For each item and count, that many numbers of the item's group, from its number on.
    pub fn onward(&mut self, asked: &[(Item, usize)], read: &mut Read) -> Result<Vec<Vec<u64>>> {
        let longest = asked.iter().map(|&(_, count)| count).max().unwrap_or(0);
        let mut blocks_each = 1 + longest / BLOCK_ITEMS;
        self.load(asked.iter().map(|&(from, _)| from).collect(), blocks_each, read)?;
        let mut answers = vec![Vec::new(); asked.len()];
        let mut open: Vec<_> = asked.iter().map(|&(from, _)| from).enumerate().collect();
        loop {
            let go_on = |(place, from): (usize, Item)| {
                Some((place, self.collect(from, asked[place].1, &mut answers[place])?))
            };
            open = open.into_iter().filter_map(go_on).collect();
            if open.is_empty() {
                return Ok(answers);
            }
            self.load(open.iter().map(|&(_, from)| from).collect(), blocks_each, read)?;
            blocks_each = (blocks_each * 2).min(1024);
        }
    }

    /// The first `count` items in `range`.
    pub fn range(
        &mut self,
        range: Range<Item>,
        count: usize,
        read: &mut Read,
    ) -> Result<Vec<Item>> {
        let (mut found, mut from) = (Vec::new(), range.start);
        while found.len() < count && from < range.end {
            self.load(vec![from], 2 + (count - found.len()) / FEW_ITEMS, read)?;
            let (bound, block) = self.block_of(from).ok_or_else(|| Error::damaged("index"))?;
            let rest = &block.items[block.items.partition_point(|&item| item < from)..];
            found.extend(
                rest.iter().take_while(|&&item| item < range.end).take(count - found.len()),
            );
            from = after(bound);
        }
        Ok(found)
    }

    /// Adds the blocks to write and delete to `edits`.
    pub fn finish(&mut self, edits: &mut Edits, read: &mut Read) -> Result<()> {
        self.load(Vec::new(), 1, read)?;
        let key = |(group, number): Item| self.space.key(&[group, number]);
        for (&bound, block) in self.blocks.iter().filter(|(_, block)| block.is_changed) {
            if block.items.is_empty() {
                edits.extend(block.is_stored.then(|| (key(bound), None)));
                continue;
            }
            let size = block.items.len().div_ceil(block.items.len().div_ceil(BLOCK_ITEMS));
            let mut parts = block.items.chunks(size).peekable();
            while let Some(part) = parts.next() {
                let bound = if parts.peek().is_some() { part[part.len() - 1] } else { bound };
                edits.insert(key(bound), Some(format::encode(&StoredBlock::new(part))));
            }
        }
        Ok(())
    }

    /// Fills `numbers` up to `count`. Returns where to go on, if that needs another block.
    fn collect(&self, mut from: Item, count: usize, numbers: &mut Vec<u64>) -> Option<Item> {
        while let Some((bound, block)) = self.block_of(from) {
            let rest = &block.items[block.items.partition_point(|&item| item < from)..];
            let same = rest.iter().take_while(|(group, _)| *group == from.0);
            numbers.extend(same.map(|(_, number)| number).take(count - numbers.len()));
            if numbers.len() == count || bound.0 > from.0 || bound.1 == u64::MAX {
                return None;
            }
            from = after(bound);
        }
        Some(from)
    }

    fn block_of(&self, item: Item) -> Option<(Item, &Block)> {
        let (&bound, block) = self.blocks.range(item..).next()?;
        (block.from <= item).then_some((bound, block))
    }

    /// Loads the blocks of `items` and of the edits, and applies the edits.
    fn load(&mut self, mut items: Vec<Item>, blocks_each: usize, read: &mut Read) -> Result<()> {
        items.extend(self.edits.iter().map(|&(item, _)| item));
        items.retain(|&item| self.block_of(item).is_none());
        items.sort_unstable();
        // With many groups, one scan for each would bring the same blocks again and again.
        let sweep = 8 + self.stored_items / FEW_ITEMS;
        let scans = items.chunk_by(|a, b| a.0 == b.0).count() + items.len() / FEW_ITEMS;
        if scans > 0 && sweep <= 8 + 4 * scans {
            self.read_from(&[(0, 0)], sweep, read)?;
            items.retain(|&item| self.block_of(item).is_none());
        }
        // The items of one group mostly share blocks, so its first is read for all at first.
        let mut firsts = items.clone();
        firsts.dedup_by_key(|(group, _)| *group);
        self.read_from(&firsts, blocks_each, read)?;
        items.retain(|&item| self.block_of(item).is_none());
        let samples: Vec<_> = items.iter().copied().step_by(FEW_ITEMS).collect();
        self.read_from(&samples, 2, read)?;
        items.retain(|&item| self.block_of(item).is_none());
        self.read_from(&items, 1, read)?;
        self.apply_edits()
    }

    fn read_from(&mut self, starts: &[Item], limit: usize, read: &mut Read) -> Result<()> {
        if starts.is_empty() {
            return Ok(());
        }
        let scan = |&(group, at): &Item| self.space.onward(self.space.key(&[group, at]), limit);
        let answers = read(&starts.iter().map(scan).collect::<Vec<_>>())?;
        for (&start, pairs) in starts.iter().zip(answers) {
            let mut from = start;
            for (key, value) in &pairs {
                let bound = (field(key, 0)?, field(key, 1)?);
                match self.blocks.entry(bound) {
                    Entry::Occupied(mut known) => known.get_mut().from = known.get().from.min(from),
                    Entry::Vacant(slot) => {
                        let items = decode(bound, value)?;
                        slot.insert(Block { items, from, is_stored: true, is_changed: false });
                    }
                }
                from = after(bound);
            }
            if pairs.len() < limit {
                self.adopt_end(from);
            }
        }
        Ok(())
    }

    /// Notes that no stored block, other than one that is bounded by [`LAST`], reaches `from`.
    fn adopt_end(&mut self, from: Item) {
        let empty = Block { items: Vec::new(), from, is_stored: false, is_changed: false };
        let end = self.blocks.entry(LAST).or_insert(empty);
        end.from = end.from.min(from);
    }

    fn apply_edits(&mut self) -> Result<()> {
        let mut edits = std::mem::take(&mut self.edits);
        // Of the edits of one item, the last counts.
        edits.reverse();
        edits.sort_by_key(|&(item, _)| item);
        edits.dedup_by_key(|(item, _)| *item);
        let mut rest = &edits[..];
        while let Some(&(first, _)) = rest.first() {
            let found = self.blocks.range_mut(first..).next();
            let (&bound, block) = found.ok_or_else(|| Error::damaged("index"))?;
            let own;
            (own, rest) = rest.split_at(rest.partition_point(|&(item, _)| item <= bound));
            block.items.retain(|item| own.binary_search_by_key(item, |&(it, _)| it).is_err());
            block.items.extend(own.iter().filter(|(_, added)| *added).map(|(item, _)| item));
            block.items.sort();
            block.is_changed = true;
        }
        Ok(())
    }
}

fn after((group, number): Item) -> Item {
    match number.checked_add(1) {
        Some(next) => (group, next),
        None => group.checked_add(1).map_or(LAST, |next| (next, 0)),
    }
}

#[derive(prost::Message)]
struct StoredBlock {
    #[prost(fixed64, repeated, tag = "1")]
    groups: Vec<u64>,
    /// How many numbers each group has.
    #[prost(uint32, repeated, tag = "2")]
    counts: Vec<u32>,
    /// Each is the difference from the one before it.
    #[prost(sint64, repeated, tag = "3")]
    numbers: Vec<i64>,
}

impl StoredBlock {
    fn new(items: &[Item]) -> Self {
        let groups = || items.chunk_by(|a, b| a.0 == b.0);
        Self {
            groups: groups().map(|same| same[0].0).collect(),
            counts: groups().map(|same| same.len() as u32).collect(),
            numbers: format::differences(items.iter().map(|&(_, number)| number)),
        }
    }
}

fn decode(bound: Item, bytes: &[u8]) -> Result<Vec<Item>> {
    if bytes.is_empty() {
        return Ok(vec![bound]);
    }
    let StoredBlock { groups, counts, numbers } = format::decode("index", bytes, |_| true)?;
    let repeated = |(group, count)| std::iter::repeat_n(group, count as usize);
    Ok(groups.into_iter().zip(counts).flat_map(repeated).zip(format::sums(&numbers)).collect())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use bytes::Bytes;

    use super::*;

    /// Each round is a transaction, with a few or many edits over a few or many groups.
    #[test]
    fn it_holds_what_a_plain_set_holds_and_leaves_nothing_when_emptied() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut expected: BTreeSet<Item> = (0..300).map(|number| (number % 7, number)).collect();
        let as_format_1 = |&(group, at): &Item| (Space::Lines.key(&[group, at]), Bytes::new());
        let mut stored: BTreeMap<_, _> = expected.iter().map(as_format_1).collect();
        for round in 0..=60 {
            let mut read = |scans: &[Scan]| {
                let pairs = |scan: &Scan| {
                    let found = stored.range(scan.from.clone()..scan.until.clone());
                    found.take(scan.limit).map(|(k, v)| (k.clone(), v.clone())).collect()
                };
                Ok(scans.iter().map(pairs).collect())
            };
            let mut set = BlockSet::new(Space::Lines, expected.len());
            let (groups, edits) = ([1, 7, 500][round % 3], [2, 30, 900, 5][round % 4]);
            for _ in 0..edits {
                let item = (random.u64(..groups), random.u64(..3000));
                match expected.range(item..).next().copied().filter(|_| random.u8(..4) == 0) {
                    Some(old) => (set.remove(old), expected.remove(&old)),
                    None => (set.insert(item), expected.insert(item)),
                };
            }
            let ask = |_| ((random.u64(..groups), random.u64(..3000)), random.usize(1..1500));
            let asked: Vec<_> = (0..4).map(ask).collect();
            for (&(from, count), found) in asked.iter().zip(set.onward(&asked, &mut read).unwrap())
            {
                let wanted = expected.range(from..(from.0 + 1, 0)).take(count).map(|item| item.1);
                assert_eq!(found, wanted.collect::<Vec<_>>(), "round {round}");
            }
            let (from, count) = asked[0];
            let wanted: Vec<_> =
                expected.range(from..(400, 0).max(from)).take(count).copied().collect();
            assert_eq!(
                set.range(from..(400, 0), count, &mut read).unwrap(),
                wanted,
                "round {round}"
            );
            if round == 60 {
                expected.iter().for_each(|&item| set.remove(item));
            }
            let mut edits = Edits::new();
            set.finish(&mut edits, &mut read).unwrap();
            for (key, value) in edits {
                match value {
                    Some(value) => stored.insert(key, value),
                    None => stored.remove(&key),
                };
            }
        }
        assert_eq!(stored.len(), 0);
    }
}
