//! A Run's journal: its records, their encoding, and the writer that makes them durable.

mod codec;
mod record;
mod writer;

pub use codec::{Encoder, decode};
pub use record::*;
pub use writer::{Urgency, Writer};
