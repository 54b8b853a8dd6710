//! Nodes that judge work, and those that have it done again until it is good.

mod iterate;
mod score;
mod verify;
