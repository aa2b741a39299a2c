//! Turns Rust functions into the native methods of `io.ackline.Native`.

use ackline::{Error, ErrorCode, Result};
use ackline_bridge::guard;
use jni::errors::ThrowRuntimeExAndDefault;
use jni::objects::JByteArray;
use jni::sys::{jboolean, jdouble, jint, jlong};
use jni::{Env, EnvUnowned};

use crate::request::Request;
use crate::{fault, reply};

/// Defines each method under its Java name. Its parameters are [`Argument`]s, and its body gives
/// the `Result<Vec<u8>>` to reply with.
macro_rules! natives {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*) $body:block)*) => {$(
        const _: () = {
            $(#[$doc])*
            #[unsafe(export_name = concat!("Java_io_ackline_Native_", stringify!($name)))]
            extern "system" fn method<'a>(
                env: jni::EnvUnowned<'a>,
                _: jni::objects::JClass<'a>,
                $($argument: <$type as $crate::natives::Argument>::Raw<'a>),*
            ) -> jni::objects::JByteArray<'a> {
                $crate::natives::answer(env, |_env| {
                    $(let $argument = <$type as $crate::natives::Argument>::take(_env, $argument)?;)*
                    $body
                })
            }
        };
    )*};
}
pub(crate) use natives;

/// What a native method can take.
pub trait Argument: Sized {
    /// How Java passes it.
    type Raw<'a>;

    fn take(env: &Env, raw: Self::Raw<'_>) -> Result<Self>;
}

pub trait Primitive {}

impl Primitive for jboolean {}
impl Primitive for jint {}
impl Primitive for jlong {}
impl Primitive for jdouble {}

impl<T: Primitive> Argument for T {
    type Raw<'a> = T;

    fn take(_: &Env, raw: T) -> Result<T> {
        Ok(raw)
    }
}

/// The array holds a blob, and then whatever room was left over.
impl Argument for Request {
    type Raw<'a> = JByteArray<'a>;

    fn take(env: &Env, array: JByteArray<'_>) -> Result<Self> {
        let read = |start, into: &mut [i8]| {
            array.get_region(env, start, into).map_err(|error| fault(&error.to_string()))
        };
        let mut size = [0; 4];
        read(0, &mut size)?;
        let mut bytes = vec![0; u32::from_le_bytes(size.map(i8::cast_unsigned)) as usize];
        read(4, &mut bytes)?;
        Ok(Self::new(bytes.into_iter().map(i8::cast_unsigned).collect()))
    }
}

/// Runs the body of a native method, and turns its result or its panic into a reply.
pub fn answer<'a>(
    mut env: EnvUnowned<'a>,
    work: impl FnOnce(&mut Env<'a>) -> Result<Vec<u8>>,
) -> JByteArray<'a> {
    env.with_env(|env| {
        let reply = reply::seal(guard(|| work(env)));
        let array = to_java(env, &reply).or_else(|| {
            env.exception_clear();
            to_java(env, &reply::seal(Err(no_room(reply.len()))))
        });
        // With no room even for the error, Java's own `OutOfMemoryError` is left to be thrown.
        Ok::<_, jni::errors::Error>(array.unwrap_or_default())
    })
    .resolve::<ThrowRuntimeExAndDefault>()
}

/// `None` if the heap has no room, which leaves an exception pending.
///
/// The `jni` crate's own call examines that exception. On a full heap, that can end the process.
fn to_java<'a>(env: &Env<'a>, bytes: &[u8]) -> Option<JByteArray<'a>> {
    let (raw, size) = (env.get_raw(), bytes.len().try_into().ok()?);
    // SAFETY: `raw` is this thread's environment, and the array has room for exactly `bytes`.
    unsafe {
        let array = ((**raw).v1_1.NewByteArray)(raw, size);
        (!array.is_null()).then(|| {
            ((**raw).v1_1.SetByteArrayRegion)(raw, array, 0, size, bytes.as_ptr().cast());
            JByteArray::from_raw(env, array)
        })
    }
}

fn no_room(bytes: usize) -> Error {
    let text = format!(
        "Java's heap has no room for a result of {bytes} bytes; ask for less, or raise -Xmx"
    );
    Error::new(ErrorCode::Internal, text)
}
