//! HTTP for every client that needs it: the egress guard, Connections, credentials, redirects and limits.
//!
//! An [`Endpoint`] is the only way to send a [`Request`], so none of these can be forgotten.

mod boundary;
mod endpoint;
mod oauth2;
mod request;
mod response;
#[cfg(test)]
mod tests;
mod transport;

pub use endpoint::{Endpoint, Identity};
pub(super) use oauth2::Tokens;
pub use request::{Request, pairs};
pub use response::{Response, again_after};
pub(super) use transport::Transports;
