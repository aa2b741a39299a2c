//! Hands a listing of dead letters to a host, so that the process never holds it twice.

use ackline::DeadLetter;
use ackline_engine::hooks::take_payload;
use bytes::Bytes;

/// Two copies of each smaller payload come to little, even in a long listing.
const LARGE_PAYLOAD: usize = 4 << 10;

/// Converts each letter and frees it before the next. They go last first, as an allocator can
/// return its newest memory to the system sooner than its oldest.
///
/// A large payload is given apart from its letter, for a host that keeps the copy that a user reads.
pub fn hand_over<T, E>(
    letters: Vec<DeadLetter>,
    mut convert: impl FnMut(DeadLetter, Option<Bytes>) -> Result<T, E>,
) -> Result<Vec<T>, E> {
    let one = |mut letter: DeadLetter| {
        let is_large = letter.payload().len() > LARGE_PAYLOAD;
        let payload = is_large.then(|| take_payload(&mut letter.message));
        convert(letter, payload)
    };
    let mut converted = letters.into_iter().rev().map(one).collect::<Result<Vec<_>, E>>()?;
    converted.reverse();
    Ok(converted)
}
