//! The clients layer.
