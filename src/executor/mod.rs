//! The executor layer.
