//! The scheduler against a simulated cluster, whose watches lag and whose requests finish in any order.

mod chaos;
mod pools;
mod runs;
mod world;
