//! Triggers, as senders meet them.

mod cluster;
