//! A partition's progress, and how it fits into the metadata of an offset commit.
//!
//! The metadata is `ackline/1:` and then, in unpadded base64, a [`Packed`] in postcard's encoding
//! followed by the low 4 bytes of its XXH3 hash, little-endian.

use std::collections::BTreeMap;

use ackline_rules::delivery::rows::Offset;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD as BASE64;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

const PREFIX: &str = "ackline/";
const VERSION: u32 = 1;

// With the fixed fields these come to under 3,060 bytes, which in base64 is within a broker's
// default limit of 4,096.
const POSITION_BYTES: u64 = 2400;
const ATTEMPT_BYTES: usize = 600;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Progress {
    /// Everything below is settled.
    pub committed: Offset,
    /// Nothing from here on has been handed out.
    pub untouched_from: Offset,
    /// The unsettled offsets between the two, each with its attempts so far.
    pub open: BTreeMap<Offset, u32>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Unreadable {
    Newer,
    /// Completes "the metadata …".
    Ignored(&'static str),
}

#[derive(Serialize, Deserialize)]
struct Packed {
    /// A tool that moves the offset may leave the metadata behind.
    committed: Offset,
    span: u64,
    open: Positions,
    /// `(how many, attempts)` along the open offsets. Any that it does not reach count as new.
    attempts: Vec<(u32, u32)>,
}

/// Offsets relative to the committed one, in whichever form is shorter. No ack lengthens either.
#[derive(Serialize, Deserialize)]
enum Positions {
    /// Lowest bit first.
    Bits(Vec<u8>),
    /// Each one's distance from the one before.
    Gaps(Vec<u64>),
}

/// Whether `count` open offsets within `span` fit, whichever of them are settled later.
pub fn fits(count: usize, span: u64) -> bool {
    // A gap takes a byte for every 7 bits, and equal gaps are the worst case.
    let gap_bytes = || count as f64 * (1.0 + (span as f64 / count as f64).log2() / 7.0) + 1.0;
    span <= POSITION_BYTES * 8 || gap_bytes() <= POSITION_BYTES as f64
}

impl Progress {
    /// Nothing is known beyond the offset.
    pub fn at(committed: Offset) -> Self {
        Self { committed, untouched_from: committed, open: BTreeMap::new() }
    }

    /// How many offsets up to `end` are not known to be settled.
    pub fn unsettled(&self, end: Offset) -> u64 {
        self.open.len() as u64 + end.saturating_sub(self.untouched_from)
    }

    pub fn encode(&self) -> String {
        if self.untouched_from <= self.committed {
            return String::new();
        }
        let span = self.untouched_from - self.committed;
        let packed = Packed {
            committed: self.committed,
            span,
            open: self.positions(span),
            attempts: self.attempts(),
        };
        let mut bytes = postcard::to_stdvec(&packed).expect("plain data always encodes");
        bytes.extend(checksum(&bytes));
        format!("{PREFIX}{VERSION}:{}", BASE64.encode(bytes))
    }

    fn positions(&self, span: u64) -> Positions {
        let mut previous = self.committed;
        let gaps: Vec<_> = self
            .open
            .keys()
            .map(|&offset| offset - std::mem::replace(&mut previous, offset))
            .collect();
        if gaps.iter().map(|&gap| varint_size(gap) as u64).sum::<u64>() <= span.div_ceil(8) {
            return Positions::Gaps(gaps);
        }
        let mut bits = vec![0; span.div_ceil(8) as usize];
        for index in self.open.keys().map(|offset| offset - self.committed) {
            bits[index as usize / 8] |= 1 << (index % 8);
        }
        Positions::Bits(bits)
    }

    /// Cut short if need be, which can only grant later messages more attempts.
    fn attempts(&self) -> Vec<(u32, u32)> {
        let all: Vec<_> = self.open.values().copied().collect();
        let mut bytes = 0;
        let stretches = all.chunk_by(|a, b| a == b).map(|same| (same.len() as u32, same[0]));
        let fitting = stretches.take_while(|&(count, attempts)| {
            bytes += varint_size(count.into()) + varint_size(attempts.into());
            bytes <= ATTEMPT_BYTES
        });
        fitting.collect()
    }

    /// Reads what came with the `committed` offset of a partition that ends at `end`.
    pub fn decode(metadata: &[u8], committed: Offset, end: Offset) -> Result<Self, Unreadable> {
        const DAMAGED: Unreadable = Unreadable::Ignored("is damaged or cut short");
        if metadata.is_empty() {
            return Ok(Self::at(committed));
        }
        let ours = std::str::from_utf8(metadata).ok().and_then(|text| text.strip_prefix(PREFIX));
        let (version, body) = ours
            .ok_or(Unreadable::Ignored("is another program's"))?
            .split_once(':')
            .ok_or(DAMAGED)?;
        match version.parse::<u32>() {
            Ok(VERSION) => {}
            Ok(version) if version > VERSION => return Err(Unreadable::Newer),
            _ => return Err(DAMAGED),
        }
        let bytes = BASE64.decode(body).map_err(|_| DAMAGED)?;
        let (bytes, _) = bytes
            .split_last_chunk()
            .filter(|(bytes, sum)| checksum(bytes) == **sum)
            .ok_or(DAMAGED)?;
        let packed: Packed = postcard::from_bytes(bytes).map_err(|_| DAMAGED)?;
        if packed.committed != committed {
            return Err(Unreadable::Ignored("was written for another offset"));
        }
        let untouched_from = committed.checked_add(packed.span).filter(|&offset| offset <= end);
        let untouched_from =
            untouched_from.ok_or(Unreadable::Ignored("reaches past the end of the log"))?;
        let indexes: Vec<u64> = match packed.open {
            Positions::Bits(bits) => (0..bits.len() as u64 * 8)
                .filter(|index| bits[*index as usize / 8] & (1 << (index % 8)) != 0)
                .collect(),
            Positions::Gaps(gaps) => gaps
                .iter()
                .scan(0_u64, |index, &gap| {
                    *index = index.saturating_add(gap);
                    Some(*index)
                })
                .collect(),
        };
        if indexes.last().is_some_and(|&last| last >= packed.span) {
            return Err(DAMAGED);
        }
        let attempts = packed
            .attempts
            .iter()
            .flat_map(|&(count, attempts)| std::iter::repeat_n(attempts, count as usize));
        let open =
            indexes.iter().map(|index| committed + index).zip(attempts.chain(std::iter::repeat(0)));
        Ok(Self { committed, untouched_from, open: open.collect() })
    }
}

fn varint_size(number: u64) -> usize {
    (number | 1).ilog2() as usize / 7 + 1
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    (xxh3_64(bytes) as u32).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// As many of the offsets as a partition would admit.
    fn admitted(committed: Offset, gaps_and_attempts: &[(u64, u32)]) -> Progress {
        let mut progress = Progress::at(committed);
        let mut offset = committed;
        for &(gap, attempts) in gaps_and_attempts {
            if !fits(progress.open.len() + 1, offset + 1 - committed) {
                break;
            }
            progress.open.insert(offset, attempts);
            progress.untouched_from = offset + 1;
            offset += gap;
        }
        progress
    }

    fn assert_sound(metadata: &[u8]) {
        if let Ok(progress) = Progress::decode(metadata, 7, 1 << 20) {
            assert_eq!(progress.committed, 7);
            assert!(progress.untouched_from <= 1 << 20);
            assert!(
                progress.open.keys().all(|offset| (7..progress.untouched_from).contains(offset))
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn arbitrary_bytes_never_reach_outside_the_log(bytes in vec(any::<u8>(), 0..64), form in 0..2_u8, span in 0..128_u8) {
            assert_sound(&bytes);
            assert_sound(&[b"ackline/1:", &bytes[..]].concat());
            // With a right checksum and offset, so that the rest of the decoder is reached.
            let small: Vec<_> = bytes.iter().map(|byte| byte % 16).collect();
            for tail in [&bytes, &small] {
                let mut signed = [&[7, span, form], &tail[..]].concat();
                signed.extend(checksum(&signed));
                assert_sound(format!("ackline/1:{}", BASE64.encode(signed)).as_bytes());
            }
        }

        #[test]
        fn what_is_admitted_fits_and_reads_back(
            committed in 0..1_u64 << 62,
            records in (1..24_u32).prop_flat_map(|bits| vec((1..1_u64 << bits, 0..300_u32), 1..4000)),
            keep_every in 1..4_usize,
        ) {
            let mut progress = admitted(committed, &records);
            progress.open = progress.open.into_iter().step_by(keep_every).collect();
            let metadata = progress.encode();
            prop_assert!(metadata.len() <= 4096, "{} bytes", metadata.len());
            let read = Progress::decode(metadata.as_bytes(), committed, u64::MAX).unwrap();
            prop_assert_eq!(read.untouched_from, progress.untouched_from);
            prop_assert!(read.open.keys().eq(progress.open.keys()));
            prop_assert!(read.open.values().zip(progress.open.values()).all(|(read, real)| read <= real));
            prop_assert!(read.open.iter().take(100).eq(progress.open.iter().take(100)));
        }
    }

    #[test]
    fn the_densest_window_fits() {
        let records: Vec<_> = (0..30_000).map(|index| (1, index % 200)).collect();
        let progress = admitted(u64::MAX >> 2, &records);
        assert_eq!(progress.open.len(), 19_200);
        assert!(progress.encode().len() <= 4096);
    }

    #[test]
    fn metadata_that_cannot_be_trusted_is_named() {
        let metadata = admitted(5, &[(2, 1), (2, 3), (2, 1)]).encode();
        let problem = |metadata: &str, committed, end| {
            Progress::decode(metadata.as_bytes(), committed, end).err()
        };
        assert_eq!(problem(&metadata, 5, 10), None);
        assert_eq!(
            problem(&metadata, 5, 9),
            Some(Unreadable::Ignored("reaches past the end of the log"))
        );
        assert_eq!(
            problem(&metadata, 0, 10),
            Some(Unreadable::Ignored("was written for another offset"))
        );
        assert_eq!(problem("host-1", 5, 10), Some(Unreadable::Ignored("is another program's")));
        assert_eq!(problem("ackline/2:AAAA", 5, 10), Some(Unreadable::Newer));
        for length in 1..metadata.len() {
            assert!(matches!(problem(&metadata[..length], 5, 10), Some(Unreadable::Ignored(_))));
        }
    }
}
