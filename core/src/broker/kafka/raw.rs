//! Where the `rdkafka` crate would panic on other programs' bytes, or hides a partition's error.

use std::ffi::{CStr, c_void};
use std::ptr;

use rdkafka::TopicPartitionList;
use rdkafka::bindings as c;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::message::BorrowedMessage;
use rdkafka::types::RDKafkaRespErr;

/// # Safety
/// `data` is null, or points to `size` bytes that live for `'a`.
unsafe fn bytes<'a>(data: *const c_void, size: usize) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    (!data.is_null()).then(|| unsafe { std::slice::from_raw_parts(data.cast(), size) })
}

/// # Safety
/// `list` is null, or a valid list that lives unchanged for `'a`.
unsafe fn elements<'a>(
    list: *const c::rd_kafka_topic_partition_list_t,
) -> &'a [c::rd_kafka_topic_partition_t] {
    // SAFETY: the caller's promise, and a list's `elems` holds `cnt` elements.
    unsafe {
        match list.as_ref() {
            Some(list) if list.cnt > 0 => std::slice::from_raw_parts(list.elems, list.cnt as usize),
            _ => &[],
        }
    }
}

pub fn headers<'a>(message: &'a BorrowedMessage) -> Vec<(&'a [u8], Option<&'a [u8]>)> {
    let (mut all, mut list) = (Vec::new(), ptr::null_mut());
    // SAFETY: the list and all that it points to belong to the message, and names end in a NUL.
    unsafe {
        if c::rd_kafka_message_headers(message.ptr(), &mut list).is_success() {
            let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
            while c::rd_kafka_header_get_all(list, all.len(), &mut name, &mut value, &mut size)
                .is_success()
            {
                all.push((CStr::from_ptr(name).to_bytes(), bytes(value, size)));
            }
        }
    }
    all
}

/// The commit metadata of each element, in order.
pub fn metadata(list: &TopicPartitionList) -> impl Iterator<Item = &[u8]> {
    // SAFETY: the list is borrowed, and owns each element's metadata.
    unsafe {
        elements(list.ptr())
            .iter()
            .map(|element| bytes(element.metadata, element.metadata_size).unwrap_or_default())
    }
}

/// Commits, waits for the answer, and returns it for each partition of `offsets`, in order.
pub fn commit<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    offsets: &TopicPartitionList,
) -> Vec<Result<(), Code>> {
    type Refusals = Vec<(i32, RDKafkaRespErr)>;

    unsafe extern "C" fn collect(
        _: *mut c::rd_kafka_t,
        _: RDKafkaRespErr,
        list: *mut c::rd_kafka_topic_partition_list_t,
        out: *mut c_void,
    ) {
        // SAFETY: the list lives for this call, and `out` is the vector below, whose owner waits.
        let (list, out) = unsafe { (elements(list), &mut *out.cast::<Refusals>()) };
        out.extend(
            list.iter()
                .filter(|element| !element.err.is_success())
                .map(|element| (element.partition, element.err)),
        );
    }

    let mut refusals = Refusals::new();
    let (handle, out) = (consumer.client().native_ptr(), (&raw mut refusals).cast());
    // SAFETY: given no queue, the call waits and runs `collect` on this thread before it returns.
    let overall = unsafe {
        c::rd_kafka_commit_queue(handle, offsets.ptr(), ptr::null_mut(), Some(collect), out)
    };
    let answer = |partition| {
        let refusal = refusals.iter().find(|(refused, _)| *refused == partition);
        let code = refusal.map_or(overall, |(_, code)| *code);
        if code.is_success() { Ok(()) } else { Err(code.into()) }
    };
    offsets.elements().iter().map(|element| answer(element.partition())).collect()
}

trait IsSuccess {
    fn is_success(&self) -> bool;
}

impl IsSuccess for RDKafkaRespErr {
    fn is_success(&self) -> bool {
        *self == Self::RD_KAFKA_RESP_ERR_NO_ERROR
    }
}
