//! The worker's side: confine this process, then answer requests until the parent goes away.

use std::convert::Infallible;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use super::limits::{self, Limits};
use super::protocol::{Failure, Frame, MAX_HEAD, MAX_REPLY, MAX_REQUEST, Reply, Request, Spin, Task, would_block};
use super::python::{Interpreter, Variables};
use super::sandbox;

/// After a run this long, a new worker costs little in comparison and holds no freed memory.
const SPENDING_RUN: Duration = Duration::from_millis(250);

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
            Err(cause) => failed(Failure::Other(format!("Python cannot run here: its sandbox failed: {cause}")), true),
        };
        socket.write_all(reply.bytes())?;
    }
}

fn answer(interpreter: &mut Interpreter, request: Request, body: &[u8]) -> Frame {
    let (limits, start) = (Limits::new(limits::allowance(request.time, body.len())), Instant::now());
    match request.task {
        Task::Evaluate { program } => {
            let output =
                Variables::parse(body).and_then(|variables| interpreter.run(&program, variables, limits.cap_memory()));
            let spent = start.elapsed() > SPENDING_RUN || matches!(output, Err(Failure::OutOfMemory));
            output
                .and_then(|output| Frame::new(&Reply { failure: None, spent }, MAX_REPLY, |body| output.write(body)))
                .unwrap_or_else(|failure| failed(failure, spent))
        }
    }
}

fn failed(failure: Failure, spent: bool) -> Frame {
    let Ok(frame) = Frame::new(&Reply { failure: Some(failure), spent }, 0, |_| Ok::<_, Infallible>(()));
    frame
}

fn read_without_waiting(socket: &UnixStream, buffer: &mut [u8]) -> io::Result<usize> {
    // SAFETY: the buffer is valid for its length.
    let count = unsafe { libc::recv(socket.as_raw_fd(), buffer.as_mut_ptr().cast(), buffer.len(), libc::MSG_DONTWAIT) };
    usize::try_from(count).map_err(|_| io::Error::last_os_error())
}
