//! The nodes layer.
