//! What a worker and its parent say to each other.
//!
//! Each request and each reply is one frame: two lengths, a head in JSON that says what it is, and a body of bytes
//! whose meaning the head gives. A request holds all that its answer depends on, so any worker can take it.

use std::borrow::Cow;
use std::io;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::document::Format;
use super::limits::MEMORY;
use crate::script::json::{Bounded, MAX_OUTPUT};

/// The largest body of a request.
pub const MAX_REQUEST: usize = 256 << 20;
/// The largest body of a reply: the longest text, and its quotes.
pub const MAX_REPLY: usize = MAX_OUTPUT + 2;
/// More than the longest program takes.
pub const MAX_HEAD: usize = 4 << 20;

#[derive(Serialize, Deserialize)]
pub struct Request<'a> {
    /// The CPU time that the task may take.
    pub time: Duration,
    #[serde(borrow)]
    pub task: Task<'a>,
}

#[derive(Serialize, Deserialize)]
pub enum Task<'a> {
    /// Runs a Python module whose variables are the members of the JSON object in the body. The reply's body is the
    /// value of its last expression, as JSON.
    Evaluate {
        #[serde(borrow)]
        program: Cow<'a, str>,
    },
    /// Runs a user's program, whose `INPUT` is the JSON in the body. The reply's body is its `RESULT`, as JSON.
    Run {
        #[serde(borrow)]
        source: Cow<'a, str>,
        timeout: Duration,
    },
    /// Reads the document in the body. The reply's body is its text.
    Document(Format),
    /// Checks the image in the body. The reply's body describes it, as JSON.
    Image,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Reply {
    pub failure: Option<Failure>,
    /// Whether the worker should be replaced, to give the memory that it has touched back to the system.
    pub spent: bool,
    /// What a program printed, or a warning about a document.
    pub aside: String,
}

/// Why a task failed, for its user.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
pub enum Failure {
    #[error("KeyError: there is no key `{0}`")]
    MissingKey(String),
    #[error("Python needed more memory than its limit of {} MiB", MEMORY >> 20)]
    OutOfMemory,
    #[error("Python ran for longer than its limit of {0:?}")]
    OutOfTime(Duration),
    #[error("the Python worker failed: {0}")]
    Crashed(String),
    #[error("{0}")]
    Other(String),
}

const PREFIX: usize = 8;

/// One message, whole or as much of it as has arrived.
#[derive(Default)]
pub struct Frame {
    bytes: Vec<u8>,
    filled: usize,
}

impl Frame {
    /// A frame whose body, of at most `room` bytes, is what `write` writes.
    pub fn new<E>(head: &impl Serialize, room: usize, write: impl FnOnce(Bounded) -> Result<(), E>) -> Result<Self, E> {
        let mut bytes = Vec::with_capacity(512);
        bytes.resize(PREFIX, 0);
        serde_json::to_writer(&mut bytes, head).expect("heads are plain data");
        let body_start = bytes.len();
        write(Bounded { buffer: &mut bytes, room })?;
        let lengths = [body_start - PREFIX, bytes.len() - body_start].map(|length| (length as u32).to_le_bytes());
        bytes[..PREFIX].copy_from_slice(lengths.as_flattened());
        Ok(Self { filled: bytes.len(), bytes })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.filled]
    }

    pub fn head<'a, T: Deserialize<'a>>(&'a self) -> io::Result<T> {
        Ok(serde_json::from_slice(&self.bytes[PREFIX..PREFIX + self.length(0)])?)
    }

    pub fn body(&self) -> &[u8] {
        &self.bytes()[PREFIX + self.length(0)..]
    }

    fn length(&self, index: usize) -> usize {
        u32::from_le_bytes(self.bytes.as_chunks().0[index]) as usize
    }

    /// Reads until the frame is whole, and can be called again after an error such as `WouldBlock`.
    ///
    /// The two sides take turns, so whatever arrives belongs to this frame, and a small one takes a single read.
    pub fn fill(&mut self, limit: usize, mut read: impl FnMut(&mut [u8]) -> io::Result<usize>) -> io::Result<()> {
        loop {
            let size = if self.filled < PREFIX { 512 } else { PREFIX + self.length(0) + self.length(1) };
            if self.filled == size {
                return Ok(());
            }
            if size > limit || self.filled > size {
                return Err(io::ErrorKind::InvalidData.into());
            }
            self.bytes.resize(size, 0);
            match read(&mut self.bytes[self.filled..]) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(count) => self.filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }
}

/// Polls briefly for a frame before its reader goes to sleep.
///
/// Most expressions take a few microseconds, and waking a process takes several times that. Polling only helps while
/// the other side runs on another core, so after each miss it is left out for longer.
#[derive(Default)]
pub struct Spin {
    backoff: u32,
    skips: u32,
}

impl Spin {
    const TIME: Duration = Duration::from_micros(100);
    const MAX_SKIPS: u32 = 63;

    /// Repeats `attempt` for a moment while it would block.
    pub fn poll(&mut self, mut attempt: impl FnMut() -> io::Result<()>) -> io::Result<()> {
        if self.skips > 0 {
            self.skips -= 1;
            return attempt();
        }
        let start = Instant::now();
        loop {
            let result = attempt();
            if !would_block(&result) {
                self.backoff = 0;
                return result;
            }
            if start.elapsed() > Self::TIME {
                self.skips = self.backoff;
                self.backoff = (self.backoff * 2 + 1).min(Self::MAX_SKIPS);
                return result;
            }
        }
    }
}

pub fn would_block<T>(result: &io::Result<T>) -> bool {
    result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use super::*;

    fn frame(body: &[u8]) -> Frame {
        Frame::new(&"head", 1 << 20, |mut writer| writer.write_all(body)).unwrap()
    }

    #[test]
    fn a_frame_is_whole_however_its_bytes_arrive() {
        for (length, chunk) in [(0, 1), (3, 5), (498, 4096), (499, 7), (5000, 512)] {
            let body = vec![7; length];
            let sent = frame(&body);
            let (mut wire, mut received, mut stall) = (sent.bytes(), Frame::default(), false);
            let mut read = |buffer: &mut [u8]| {
                stall = !stall;
                if stall { Err(io::ErrorKind::WouldBlock.into()) } else { (&mut wire).take(chunk).read(buffer) }
            };
            while would_block(&received.fill(1 << 20, &mut read)) {}
            assert_eq!((received.head::<&str>().unwrap(), received.body()), ("head", &body[..]));
        }
    }

    #[test]
    fn a_frame_that_is_cut_short_too_large_or_followed_by_more_is_an_error() {
        let kind = |mut wire: &[u8]| Frame::default().fill(1000, |buffer| wire.read(buffer)).unwrap_err().kind();
        assert_eq!(kind(&frame(b"body").bytes()[..10]), io::ErrorKind::UnexpectedEof);
        assert_eq!(kind(frame(&[0; 2000]).bytes()), io::ErrorKind::InvalidData);
        assert_eq!(kind(&[frame(b"body").bytes(), b"more"].concat()), io::ErrorKind::InvalidData);
    }
}
