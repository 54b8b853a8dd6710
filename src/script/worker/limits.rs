//! A worker's limits on memory and time. Going past either ends the process.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use monty_alloc::LimitedAllocator;
use monty_types::{LIVE_MEMORY, OOM_EXIT_CODE};

/// The memory that any task may use.
pub const MEMORY: usize = 256 << 20;
/// A task may also use this many times the memory that its input takes.
const COPIES_OF_INPUT: usize = 4;
/// No input earns a task more than this.
pub const MAX_MEMORY: usize = 4 << 30;

/// A task has this much more time for each byte of its input, since loading that is part of its work.
const TIME_PER_BYTE: Duration = Duration::from_nanos(200);

/// The exit code of a worker that asked for too much memory.
pub const OUT_OF_MEMORY: i32 = OOM_EXIT_CODE;
/// The signal that ends a worker whose time is up.
pub const OUT_OF_TIME: i32 = libc::SIGPROF;

static IS_WORKER: AtomicBool = AtomicBool::new(false);

/// The allocator that the binary must install: the system's, which counts and caps only once the process is a worker.
pub struct Allocator;

macro_rules! forward {
    ($method:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?) => {
        #[inline]
        unsafe fn $method(&self, $($argument: $type),*) $(-> $result)? {
            // SAFETY: the caller keeps the contract that both allocators share.
            unsafe {
                if IS_WORKER.load(Ordering::Relaxed) {
                    LimitedAllocator.$method($($argument),*)
                } else {
                    System.$method($($argument),*)
                }
            }
        }
    };
}

// SAFETY: `LimitedAllocator` only counts and then calls `System`, so either can free what the other allocated.
unsafe impl GlobalAlloc for Allocator {
    forward!(alloc(layout: Layout) -> *mut u8);
    forward!(alloc_zeroed(layout: Layout) -> *mut u8);
    forward!(dealloc(pointer: *mut u8, layout: Layout));
    forward!(realloc(pointer: *mut u8, layout: Layout, size: usize) -> *mut u8);
}

/// Makes both limits take effect in this process.
pub fn start() -> Result<(), String> {
    // The count must not go below zero when something older than it is freed.
    const HEADSTART: usize = 1 << 20;
    LIVE_MEMORY.store(HEADSTART, Ordering::Relaxed);
    IS_WORKER.store(true, Ordering::Relaxed);
    let probe = std::hint::black_box(Box::new(0_u8));
    if LIVE_MEMORY.load(Ordering::Relaxed) == HEADSTART {
        return Err("its allocator is not installed".into());
    }
    drop(probe);
    // SAFETY: the set is initialised before it is read. An ignored or blocked signal would be inherited.
    unsafe {
        let mut none = std::mem::zeroed();
        libc::sigemptyset(&raw mut none);
        libc::sigprocmask(libc::SIG_SETMASK, &raw const none, std::ptr::null_mut());
        libc::signal(OUT_OF_TIME, libc::SIG_DFL);
    }
    monty_alloc::set_limit(Some(MAX_MEMORY), false).map_err(str::to_owned)
}

/// The CPU time of a task that was given `time` and an input of so many bytes.
pub fn allowance(time: Duration, input: usize) -> Duration {
    time + TIME_PER_BYTE * u32::try_from(input).unwrap_or(u32::MAX)
}

/// The limits of one task, which are lifted when it is dropped.
pub struct Limits {
    /// The memory in use before the task's input was read.
    before: usize,
}

impl Limits {
    /// Starts the clock, which counts only the time that this process is on a CPU.
    pub fn new(time: Duration) -> Self {
        set_timer(time);
        Self { before: LIVE_MEMORY.load(Ordering::Relaxed) }
    }

    /// Caps memory once the task's input has been read, and gives the cap.
    pub fn cap_memory(&self) -> usize {
        self.cap_memory_for(LIVE_MEMORY.load(Ordering::Relaxed).saturating_sub(self.before))
    }

    /// Caps memory for an input that takes so many bytes once it is read, and gives the cap.
    pub fn cap_memory_for(&self, input: usize) -> usize {
        let cap = (MEMORY + input * COPIES_OF_INPUT).min(MAX_MEMORY);
        set_memory(cap);
        cap
    }
}

impl Drop for Limits {
    fn drop(&mut self) {
        set_timer(Duration::ZERO);
        set_memory(MAX_MEMORY);
    }
}

fn set_memory(bytes: usize) {
    // It fails only without the allocator, which `start` has ruled out.
    let _ = monty_alloc::set_limit(Some(bytes), false);
}

/// Sends [`OUT_OF_TIME`] after so much CPU time; zero stops the timer.
fn set_timer(time: Duration) {
    let timer = libc::itimerval {
        it_interval: libc::timeval { tv_sec: 0, tv_usec: 0 },
        it_value: libc::timeval { tv_sec: time.as_secs() as _, tv_usec: time.subsec_micros() as _ },
    };
    // SAFETY: the pointers are valid or null.
    unsafe { libc::setitimer(libc::ITIMER_PROF, &raw const timer, std::ptr::null_mut()) };
}
