//! The methods behind `io.ackline.Work`.

use std::sync::{Arc, Mutex, PoisonError};

use ackline::Result;
use ackline_bridge::Work;

use crate::handles::Handles;
use crate::natives::natives;
use crate::request::Request;
use crate::{CLIENTS, reply};

static WORKS: Handles<Arc<Mutex<Work>>> = Handles::new();

natives! {
    /// Replies with a handle.
    fn startPublish(client: i64, style: Request, request: Request) {
        let ((dialect, placeholders), (topic, items)) = (style.style()?, request.publication()?);
        Work::publish(&CLIENTS.get(client)?, (&dialect, &placeholders), &topic, &items).map(keep)
    }

    /// Replies with a handle.
    fn startAck(client: i64, style: Request, request: Request) {
        let ((dialect, placeholders), (receipts, ids)) = (style.style()?, request.deliveries()?);
        let messages = receipts.into_iter().zip(ids.iter().map(Option::as_deref)).collect();
        Work::ack(&CLIENTS.get(client)?, (&dialect, &placeholders), messages).map(keep)
    }

    /// Replies with 1 and the next statement, or with 0 and the digits of a publish's ids.
    fn advanceWork(work: i64, request: Request) {
        let answer = request.answer()?;
        with(work, |work| {
            Ok(match work.advance(answer.as_deref())? {
                Some(statement) => [&[1], statement.as_bytes()].concat(),
                None => [&[0], work.ids().concat().as_bytes()].concat(),
            })
        })
    }

    /// Replies with the error to throw in place of the driver's, or with nothing.
    fn failWork(work: i64, request: Request) {
        let text = request.reason()?.unwrap_or_default();
        with(work, |work| work.fail(&text).map_or(reply::NOTHING, Err))
    }

    /// Forgets a work, which ends it if nothing else has.
    fn dropWork(work: i64) {
        WORKS.remove(work);
        reply::NOTHING
    }
}

fn keep(work: Work) -> Vec<u8> {
    reply::handle(WORKS.insert(Arc::new(Mutex::new(work))))
}

fn with(work: i64, step: impl FnOnce(&mut Work) -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    step(&mut WORKS.get(work)?.lock().unwrap_or_else(PoisonError::into_inner))
}
