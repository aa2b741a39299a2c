//! Wakes a JavaScript thread from any other.
//!
//! It calls Node-API directly because napi-rs cannot give a thread-safe function its own async
//! resource. That object is all that a detector of open handles, such as Jest's, can ask.

use std::ptr::null_mut;

use napi::bindgen_prelude::{Function, Object};
use napi::{Env, JsValue, Result, check_status, sys};

/// Node frees the function when its thread ends, after the clean-up hooks added later have run.
#[derive(Clone, Copy)]
pub struct Waker(sys::napi_threadsafe_function);

// SAFETY: a thread-safe function may be called from any thread. `keep_alive` takes an `Env`, which
// ties it to a JavaScript thread.
unsafe impl Send for Waker {}
// SAFETY: as above.
unsafe impl Sync for Waker {}

impl Waker {
    /// At first it does not keep the event loop alive.
    pub fn new(env: &Env, callback: &Function<(), ()>, resource: &Object) -> Result<Self> {
        let name = env.create_string("ackline")?;
        let (unlimited_queue, threads) = (0, 1);
        let mut function = null_mut();
        // SAFETY: the values belong to `env`, and Node-API allows each of the null arguments.
        check_status!(unsafe {
            sys::napi_create_threadsafe_function(
                env.raw(),
                callback.raw(),
                resource.raw(),
                name.raw(),
                unlimited_queue,
                threads,
                null_mut(),
                None,
                null_mut(),
                None,
                &mut function,
            )
        })?;
        let waker = Self(function);
        waker.keep_alive(env, false)?;
        Ok(waker)
    }

    /// Schedules the callback, without blocking.
    ///
    /// # Safety
    ///
    /// Node must not have freed the function, so a clean-up hook has to stop these calls.
    pub unsafe fn wake(self) {
        let mode = sys::ThreadsafeFunctionCallMode::nonblocking;
        // SAFETY: the caller promises that the function exists.
        unsafe { sys::napi_call_threadsafe_function(self.0, null_mut(), mode) };
    }

    /// Sets whether the event loop stays alive to be woken. `env` must be the one that made it.
    pub fn keep_alive(self, env: &Env, alive: bool) -> Result<()> {
        // SAFETY: Node frees the function only once its thread runs no more JavaScript.
        check_status!(unsafe {
            match alive {
                true => sys::napi_ref_threadsafe_function(env.raw(), self.0),
                false => sys::napi_unref_threadsafe_function(env.raw(), self.0),
            }
        })
    }
}
