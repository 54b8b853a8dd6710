//! Keeps long work from holding up the other Runs of a process.

use serde_json::Value;

use crate::api::{Fault, limits};
use crate::script::size;

/// Work on this many bytes takes less time than handing it to another thread.
pub const SMALL: usize = 16 << 10;

/// Whether work on the value should be done aside.
pub fn is_large(value: &Value) -> bool {
    size::exceeds(value, SMALL)
}

/// Does `work`: on a thread of its own if it is `long`.
pub async fn aside<T: Send + 'static>(
    long: bool,
    work: impl FnOnce() -> Result<T, Fault> + Send + 'static,
) -> Result<T, Fault> {
    if long { tokio::task::spawn_blocking(work).await.map_err(Fault::failed)? } else { work() }
}

/// Stops an output that can be many times its input as soon as it is too large.
pub fn fits(bytes: usize) -> Result<(), Fault> {
    match bytes <= limits::VALUE_BYTES {
        true => Ok(()),
        false => {
            Err(Fault::failed(format!("the output is larger than the limit of {} MiB", limits::VALUE_BYTES >> 20)))
        }
    }
}
