//! The numbers by which Java names the core's objects.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{PoisonError, RwLock};

use ackline::Result;

/// A handle is a key and never a pointer, and none is used twice. So no race between a call, a
/// close and the garbage collector can reach freed memory, or somebody else's object.
pub struct Handles<T> {
    last: AtomicI64,
    objects: RwLock<BTreeMap<i64, T>>,
}

impl<T: Clone> Handles<T> {
    pub const fn new() -> Self {
        Self { last: AtomicI64::new(0), objects: RwLock::new(BTreeMap::new()) }
    }

    pub fn insert(&self, object: T) -> i64 {
        let handle = self.last.fetch_add(1, Ordering::Relaxed) + 1;
        self.objects.write().unwrap_or_else(PoisonError::into_inner).insert(handle, object);
        handle
    }

    pub fn get(&self, handle: i64) -> Result<T> {
        let objects = self.objects.read().unwrap_or_else(PoisonError::into_inner);
        objects.get(&handle).cloned().ok_or_else(|| crate::fault("an unknown handle"))
    }

    /// The caller drops the object, outside the lock.
    pub fn remove(&self, handle: i64) -> Option<T> {
        self.objects.write().unwrap_or_else(PoisonError::into_inner).remove(&handle)
    }
}
