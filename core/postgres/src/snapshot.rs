//! Reads the values that `sql/snapshot.sql` and `sql/settle.sql` pack.

use bytes::{Buf, Bytes};

use ackline_backend::read_ahead::ReadAhead;
use ackline_rules::delivery::rows::{
    Delays, Delivery, Members, Note, Run, SubscriptionRow, Token, TopicRow,
};
use ackline_rules::time::Micros;
use ackline_rules::{Error, Result};

pub struct Snapshot {
    pub now: Micros,
    /// The topic has committed messages outside its log.
    pub is_staged: bool,
    /// With its id.
    pub topic: Option<(i64, TopicRow)>,
    pub subscription: Option<Subscription>,
}

pub struct Subscription {
    pub id: i64,
    pub open_id: i64,
    pub stamp: i64,
    pub row: SubscriptionRow,
    pub pins: Vec<u64>,
    pub acks: Vec<Delivery>,
    pub notes: Vec<Note>,
    pub ahead: ReadAhead,
}

impl Snapshot {
    /// `most_runs` is how many were asked for.
    pub fn read(bytes: Bytes, most_runs: usize) -> Result<Self> {
        let mut rest = Packed(bytes);
        Ok(Self {
            now: rest.signed()?,
            is_staged: rest.flag()?,
            topic: rest.if_any(|rest| Ok((rest.signed()?, rest.topic()?)))?,
            subscription: rest.if_any(|rest| rest.subscription(most_runs))?,
        })
    }
}

/// What is still to be read of a value. Every type is as PostgreSQL sends it.
pub struct Packed(pub Bytes);

impl Packed {
    pub fn signed(&mut self) -> Result<i64> {
        self.0.try_get_i64().map_err(|_| Error::damaged("schema"))
    }

    pub fn members(&mut self) -> Result<Members> {
        let (first, bits) = (self.unsigned()?, self.take(4)?.get_u32() as usize);
        let open = self.take(bits.div_ceil(8))?.iter().map(|byte| byte.reverse_bits()).collect();
        Ok(Members { first, open })
    }

    pub fn run(&mut self) -> Result<Run> {
        Ok(Run {
            token: self.token()?,
            members: self.members()?,
            due: self.signed()?,
            holder: String::from_utf8_lossy(&self.sized()?).into_owned(),
            state: self.sized()?,
        })
    }

    /// Reads all that is left with `read`.
    pub fn each<T>(&mut self, mut read: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        std::iter::from_fn(|| self.if_any(&mut read).transpose()).collect()
    }

    fn topic(&mut self) -> Result<TopicRow> {
        Ok(TopicRow {
            head: self.unsigned()?,
            plain_from: self.unsigned()?,
            delays: Delays { end: self.unsigned()?, until: self.signed()? },
            priority_end: self.unsigned()?,
            dedup_window: self.signed()?,
            has_max_age: self.flag()?,
            state: self.sized()?,
        })
    }

    fn subscription(&mut self, most_runs: usize) -> Result<Subscription> {
        let (id, open_id, stamp) = (self.signed()?, self.signed()?, self.signed()?);
        let (cursor, gate, state) = (self.unsigned()?, self.signed()?, self.sized()?);
        let pins = self.list(Self::unsigned)?;
        let acks = self.list(|it| Ok(Delivery { token: it.token()?, offset: it.unsigned()? }))?;
        let mut notes = self.list(Self::note)?;
        notes.sort_unstable_by_key(|note| note.id);
        let runs = self.list(Self::run)?;
        let pair = |it: &mut Self| Ok((it.sized()?.to_vec(), it.sized()?));
        let open = self.flag()?.then(|| self.each(pair)).transpose()?;
        let (row, has_all_runs) = (SubscriptionRow { cursor, gate, state }, runs.len() < most_runs);
        let ahead = ReadAhead::new(runs, has_all_runs, open);
        Ok(Subscription { id, open_id, stamp, row, pins, acks, notes, ahead })
    }

    fn note(&mut self) -> Result<Note> {
        Ok(Note {
            token: self.token()?,
            members: self.members()?,
            id: self.unsigned()?,
            at: self.signed()?,
            body: self.sized()?,
        })
    }

    fn list<T>(&mut self, read: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        Self(self.sized()?).each(read)
    }

    fn if_any<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        self.0.has_remaining().then(|| read(self)).transpose()
    }

    fn token(&mut self) -> Result<Token> {
        self.unsigned().map(Token::from_bits)
    }

    fn unsigned(&mut self) -> Result<u64> {
        self.signed().map(i64::cast_unsigned)
    }

    fn flag(&mut self) -> Result<bool> {
        Ok(self.take(1)?.get_u8() != 0)
    }

    fn sized(&mut self) -> Result<Bytes> {
        let size = self.take(4)?.get_u32();
        self.take(size as usize)
    }

    fn take(&mut self, size: usize) -> Result<Bytes> {
        let is_there = size <= self.0.len();
        is_there.then(|| self.0.split_to(size)).ok_or_else(|| Error::damaged("schema"))
    }
}
