//! A limit on what model calls may use.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Money, Usage};

/// No model call starts once usage has reached either limit. Calls in flight may overshoot it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Budget {
    /// Tokens sent and written, together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
    /// Money, in the currency of the Models' `price`, which each must then have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Money>,
}

impl Budget {
    /// What is left after `used`.
    pub fn less(self, used: &Usage) -> Self {
        Self {
            tokens: self.tokens.map(|tokens| tokens.saturating_sub(used.total_tokens)),
            cost: self.cost.map(|cost| cost.saturating_sub(used.cost.unwrap_or_default())),
        }
    }

    /// The budget that keeps within both.
    pub fn least(self, other: Self) -> Self {
        Self {
            tokens: self.tokens.into_iter().chain(other.tokens).min(),
            cost: self.cost.into_iter().chain(other.cost).min(),
        }
    }

    /// Which limit `used` has reached, if any.
    pub fn reached(self, used: &Usage) -> Option<String> {
        let (tokens, cost) = (used.total_tokens, used.cost.unwrap_or_default());
        let by_tokens = self.tokens.filter(|most| tokens >= *most).map(|most| format!("{tokens} of {most} tokens"));
        by_tokens.or_else(|| self.cost.filter(|most| cost >= *most).map(|most| format!("a cost of {cost} of {most}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remainder_is_never_negative_and_the_tighter_limit_wins() {
        let money = |text: &str| text.parse::<Money>().ok();
        let budget = Budget { tokens: Some(100), cost: money("0.3") };
        let used = Usage { total_tokens: 110, cost: money("0.1"), ..Usage::default() };
        assert_eq!(budget.less(&used), Budget { tokens: Some(0), cost: money("0.2") });
        assert_eq!(budget.least(Budget { tokens: Some(7), cost: None }), Budget { tokens: Some(7), ..budget });
        assert_eq!(budget.reached(&used).unwrap(), "110 of 100 tokens");
        assert_eq!(Budget { tokens: None, ..budget }.reached(&used), None);
        assert_eq!(Budget { tokens: None, cost: money("0.1") }.reached(&used).unwrap(), "a cost of 0.1 of 0.1");
    }
}
