//! How a node can end.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The outcome of a node that has only one ordinary outcome.
pub const SUCCESS: &str = "success";

macro_rules! faults {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// An outcome that is not ordinary. The first five are errors, and the rest are stops.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum FaultKind {
            $($(#[$doc])* #[serde(rename = $name)] $variant,)*
        }

        impl FaultKind {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The name by which an edge catches it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// The `status.reason` of a Run that it fails.
            pub fn reason(self) -> &'static str {
                match self {
                    $(Self::$variant => concat!("Node", stringify!($variant)),)*
                }
            }
        }
    };
}

faults! {
    /// The node could not do its work.
    Failed = "failed",
    /// A service could not be reached.
    Unavailable = "unavailable",
    /// The node asked for something that it may not have.
    Denied = "denied",
    /// The node took too long.
    Timeout = "timeout",
    /// No route or category fits.
    Unmatched = "unmatched",
    /// A person said no.
    Rejected = "rejected",
    /// A person sent the work back.
    ChangesRequested = "changes_requested",
    /// A guardrail said no.
    Blocked = "blocked",
    /// A verification said no.
    VerifyFailed = "verify_failed",
    /// The Run's budget is spent.
    OverBudget = "over_budget",
    /// An effect that must not be repeated began, and its result is unknown.
    Interrupted = "interrupted",
}

impl FaultKind {
    /// Whether this is an error, which `failed` edges and `onError: skip` catch, rather than a stop.
    pub fn is_error(self) -> bool {
        matches!(self, Self::Failed | Self::Unavailable | Self::Denied | Self::Timeout | Self::Unmatched)
    }
}

/// How a node ended. A `classify` category may share its name with a fault, and is ordinary all the same.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    /// The node did its work.
    Ordinary(String),
    /// It did not.
    Fault(FaultKind),
    /// It was stopped from outside, because its Run or its caller was ending. No edge can catch this.
    Cancelled,
}

impl Outcome {
    /// The name that edges and status use.
    pub fn name(&self) -> &str {
        match self {
            Self::Ordinary(name) => name,
            Self::Fault(kind) => kind.name(),
            Self::Cancelled => "cancelled",
        }
    }
}

/// A fault and its cause.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    /// Which fault it is.
    pub kind: FaultKind,
    /// Why, for people. It never holds a Secret's value.
    pub message: String,
}

impl Fault {
    /// A fault of any kind.
    pub fn new(kind: FaultKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    /// The plain error, `failed`.
    pub fn failed(message: impl fmt::Display) -> Self {
        Self::new(FaultKind::Failed, message)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Fault {}
