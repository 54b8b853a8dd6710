//! The worker's side: confine this process, then answer requests until the parent goes away.

use std::convert::Infallible;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::net::UnixStream;
use std::panic::AssertUnwindSafe;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use super::limits::{self, Limits};
use super::protocol::{Failure, Frame, MAX_HEAD, MAX_REPLY, MAX_REQUEST, Reply, Request, Spin, Task, would_block};
use super::python::{self, Interpreter, Variables};
use super::{document, sandbox};
use crate::script::json::TOO_LARGE;

/// After a run this long, a new worker costs little in comparison and holds no freed memory.
const SPENDING_RUN: Duration = Duration::from_millis(250);
/// A file, which is mostly compressed, counts as an input of this size plus so many times its own.
const FILE_MEMORY: usize = 64 << 20;
const FILE_EXPANSION: usize = 4;

/// Makes this process a worker that talks over the socket on its standard input.
///
/// It must be called before any thread is started, in a binary whose allocator is [`super::Allocator`].
pub fn worker_main() -> ExitCode {
    // SAFETY: nothing else in this process uses standard input.
    let socket = unsafe { UnixStream::from_raw_fd(libc::STDIN_FILENO) };
    let confined = limits::start().and_then(|()| sandbox::confine());
    match serve(&socket, &confined) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}

fn serve(mut socket: &UnixStream, confined: &Result<(), String>) -> io::Result<Infallible> {
    let (mut interpreter, mut spin) = (Interpreter::default(), Spin::default());
    loop {
        let (mut request, limit) = (Frame::default(), MAX_HEAD + MAX_REQUEST);
        let polled = spin.poll(|| request.fill(limit, |buffer| read_without_waiting(socket, buffer)));
        if would_block(&polled) { request.fill(limit, |buffer| socket.read(buffer)) } else { polled }?;
        let reply = match confined {
            Ok(()) => answer(&mut interpreter, request.head()?, request.body()),
            Err(cause) => failed(
                Failure::Other(format!("Python cannot run here: its sandbox failed: {cause}")),
                Reply { spent: true, ..Reply::default() },
            ),
        };
        socket.write_all(reply.bytes())?;
    }
}

fn answer(interpreter: &mut Interpreter, request: Request, body: &[u8]) -> Frame {
    let (limits, start) = (Limits::new(limits::allowance(request.time, body.len())), Instant::now());
    let head = |aside| Reply { failure: None, spent: start.elapsed() > SPENDING_RUN, aside };
    let too_large = || Failure::Other(TOO_LARGE.into());
    let mut printed = String::new();
    let frame = match request.task {
        Task::Evaluate { program } => Variables::parse(body)
            .and_then(|variables| interpreter.run(&program, variables, limits.cap_memory()))
            .and_then(|output| Frame::new(&head(String::new()), MAX_REPLY, |body| output.write(body))),
        Task::Run { source, timeout } => Variables::one(body)
            .and_then(|input| python::run_program(&source, input, (limits.cap_memory(), timeout), &mut printed))
            .and_then(|output| Frame::new(&head(printed.clone()), MAX_REPLY, |body| output.write(body))),
        Task::Document(format) => parse_file(&limits, body, |bytes| document::read(format, bytes)).and_then(|found| {
            Frame::new(&head(found.warning), MAX_REPLY, |mut body| body.write_all(found.text.as_bytes()))
                .map_err(|_| too_large())
        }),
        Task::Image => parse_file(&limits, body, document::image::read).and_then(|image| {
            Frame::new(&head(String::new()), MAX_REPLY, |body| serde_json::to_writer(body, &image))
                .map_err(|_| too_large())
        }),
    };
    frame.unwrap_or_else(|failure| failed(failure, head(printed)))
}

fn parse_file<T>(limits: &Limits, bytes: &[u8], parse: impl Fn(&[u8]) -> Result<T, String>) -> Result<T, Failure> {
    limits.cap_memory_for(FILE_MEMORY + bytes.len() * FILE_EXPANSION);
    let parsed = std::panic::catch_unwind(AssertUnwindSafe(|| parse(bytes))).map_err(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Failure::Crashed(format!("{:.200}", message.unwrap_or("a panic")))
    });
    parsed?.map_err(Failure::Other)
}

fn failed(failure: Failure, head: Reply) -> Frame {
    let spent = head.spent || matches!(failure, Failure::OutOfMemory | Failure::Crashed(_));
    let Ok(frame) = Frame::new(&Reply { failure: Some(failure), spent, ..head }, 0, |_| Ok::<_, Infallible>(()));
    frame
}

fn read_without_waiting(socket: &UnixStream, buffer: &mut [u8]) -> io::Result<usize> {
    // SAFETY: the buffer is valid for its length.
    let count = unsafe { libc::recv(socket.as_raw_fd(), buffer.as_mut_ptr().cast(), buffer.len(), libc::MSG_DONTWAIT) };
    usize::try_from(count).map_err(|_| io::Error::last_os_error())
}
