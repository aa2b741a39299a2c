//! The methods behind `io.ackline.Ack`.

use std::sync::Arc;

use ackline::Result;
use ackline_bridge::{Ack, Ended};
use bytes::BufMut;

use crate::handles::Handles;
use crate::natives::natives;
use crate::request::Request;
use crate::{CLIENTS, reply};

static ACKS: Handles<Arc<Ack>> = Handles::new();

natives! {
    /// Replies with the first branch of a user's own source.
    fn newAck(callback: i64) {
        Ok(keep(Ack::new(callback as u64)))
    }

    /// Replies with the first branch of a message.
    fn ackOf(client: i64, request: Request) {
        Ack::of(&CLIENTS.get(client)?, request.receipt()?, true).map(keep)
    }

    /// Replies with the branch that replaces these.
    fn joinAcks(request: Request) {
        let handles = request.handles()?;
        let acks = handles.into_iter().map(|ack| ACKS.get(ack)).collect::<Result<Vec<_>>>()?;
        Ack::join(&acks.iter().map(Arc::as_ref).collect::<Vec<_>>()).map(keep)
    }

    /// Ends a branch as a success.
    fn done(ack: i64) {
        Ok(pack(ACKS.get(ack)?.done()))
    }

    /// Ends a branch as a failure.
    fn fail(ack: i64, request: Request) {
        Ok(pack(ACKS.get(ack)?.fail(request.reason()?)))
    }

    /// Replies with `count` handles, then how the branch ended.
    fn fanout(ack: i64, count: i32) {
        let (branches, ended) = ACKS.get(ack)?.fanout(count.into())?;
        Ok(branches.into_iter().flat_map(keep).chain(pack(ended)).collect())
    }

    /// Replies with one more branch.
    fn branch(ack: i64) {
        ACKS.get(ack)?.branch().map(keep)
    }

    /// Forgets a branch that Java can no longer reach, which fails it if it is open.
    fn dropAck(ack: i64) {
        let branch = ACKS.get(ack)?;
        ACKS.remove(ack);
        Ok(pack(branch.abandon()))
    }
}

fn keep(ack: Ack) -> Vec<u8> {
    reply::handle(ACKS.insert(Arc::new(ack)))
}

/// `was_open:u8`, then `callback:u64 ok:u8` for each source that completed.
fn pack(ended: Ended) -> Vec<u8> {
    let mut out = vec![ended.was_open.into()];
    for (callback, ok) in ended.completed {
        out.put_u64_le(callback);
        out.put_u8(ok.into());
    }
    out
}
