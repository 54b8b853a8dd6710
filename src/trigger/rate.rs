//! A limit on how often something happens.

use std::time::{Duration, Instant};

const MINUTE: Duration = Duration::from_secs(60);

/// A bucket that holds a minute's turns and refills evenly.
#[derive(Default)]
pub struct Rate {
    /// When it will be full again.
    full_at: Option<Instant>,
}

impl Rate {
    /// Takes a turn, or says how long it is until there is one.
    pub fn take(&mut self, per_minute: u32, now: Instant) -> Result<(), Duration> {
        let full_at = self.full_at.map_or(now, |at| at.max(now)) + MINUTE / per_minute.max(1);
        if full_at > now + MINUTE {
            return Err(full_at - (now + MINUTE));
        }
        self.full_at = Some(full_at);
        Ok(())
    }
}
