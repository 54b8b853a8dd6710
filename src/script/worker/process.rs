//! One worker, as its parent sees it.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::WORKER_ARGUMENT;
use super::protocol::{Frame, MAX_HEAD, MAX_REPLY, Spin, would_block};

/// A running worker. Dropping it ends the process.
pub struct Process {
    child: Option<Child>,
    socket: UnixStream,
    spin: Spin,
}

impl Process {
    pub fn start(program: &Path) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_nonblocking(true)?;
        let child = Command::new(program)
            .arg(WORKER_ARGUMENT)
            .env_clear()
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Ctrl-C is for the parent, which may want evaluations in flight to finish.
            .process_group(0)
            .spawn()?;
        Ok(Self { child: Some(child), socket, spin: Spin::default() })
    }

    /// Sends a request and reads its reply. If this fails or is cancelled, the worker must not be used again.
    pub async fn exchange(&mut self, request: &Frame) -> io::Result<Frame> {
        let mut unsent = request.bytes();
        while !unsent.is_empty() {
            match (&self.socket).write(unsent) {
                result if would_block(&result) => self.until(Interest::WRITABLE).await?,
                result => unsent = &unsent[result?..],
            }
        }
        let mut reply = Frame::default();
        let mut fill = || reply.fill(MAX_HEAD + MAX_REPLY, |buffer| (&self.socket).read(buffer));
        let mut result = self.spin.poll(&mut fill);
        while would_block(&result) {
            self.until(Interest::READABLE).await?;
            result = fill();
        }
        result.map(|()| reply)
    }

    /// The socket is registered only while it is waited for. Otherwise each reply would wake the runtime's I/O thread,
    /// even one that polling has already caught.
    async fn until(&self, interest: Interest) -> io::Result<()> {
        // SAFETY: the descriptor is borrowed, so it stays open and the same for as long as it is registered.
        let socket = unsafe { AsyncFd::register_with_interest(self.socket.as_fd(), interest) }?;
        socket.ready(interest).await.map(drop)
    }

    /// Ends the process if it has not ended, and tells how it did.
    pub async fn end(mut self) -> Option<ExitStatus> {
        let mut child = self.child.take()?;
        // A process closes its socket only once its exit status is settled, so this does not replace that.
        let _ = child.kill();
        tokio::task::spawn_blocking(move || child.wait()).await.ok()?.ok()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            // A large process takes a while to go, and there may be no runtime here.
            let _ = std::thread::Builder::new().spawn(move || child.wait());
        }
    }
}
