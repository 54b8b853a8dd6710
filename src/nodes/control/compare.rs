//! The test that a `condition` makes.

use std::cmp::Ordering;

use serde_json::{Number, Value};

use crate::api::Fault;
use crate::api::nodes::{Operator, Test};
use crate::nodes::Context;
use crate::nodes::data::number;
use crate::script::text;

/// Whether the test is true of the context's input.
pub async fn holds(test: &Test, cx: &Context<'_>) -> Result<bool, Fault> {
    if let Some(expression) = &test.expression {
        return cx.test(expression).await;
    }
    let value = cx.json_or_input(test.value.as_ref())?;
    let other = cx.json(test.r#match.as_deref().unwrap_or(&Value::Null))?;
    Ok(match test.operator.unwrap_or_default() {
        Operator::Equals => text(&value) == text(&other),
        Operator::NotEquals => text(&value) != text(&other),
        Operator::Contains => contains(&value, &other),
        Operator::NotContains => !contains(&value, &other),
        Operator::In => contains(&other, &value),
        Operator::GreaterThan => order(&number(&value)?, &number(&other)?) == Some(Ordering::Greater),
        Operator::LessThan => order(&number(&value)?, &number(&other)?) == Some(Ordering::Less),
        Operator::Matches => cx.plan.scripts.pattern(&text(&other)).map_err(Fault::failed)?.is_match(&text(&value)),
    })
}

/// Whether a list has the item, or any other value has the text.
pub fn contains(whole: &Value, part: &Value) -> bool {
    let part = text(part);
    match whole {
        Value::Array(items) => items.iter().any(|item| text(item) == part),
        _ => text(whole).contains(&*part),
    }
}

/// Integers are compared as integers, because two large ones can be the same float.
fn order(left: &Number, right: &Number) -> Option<Ordering> {
    match (left.as_i128(), right.as_i128()) {
        (Some(left), Some(right)) => Some(left.cmp(&right)),
        _ => left.as_f64()?.partial_cmp(&right.as_f64()?),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_contains_whole_items_and_text_contains_parts() {
        assert!(contains(&json!(["ab", 1]), &json!("1")));
        assert!(!contains(&json!(["ab", 1]), &json!("a")));
        assert!(contains(&json!("ab"), &json!("a")));
    }

    #[test]
    fn large_integers_keep_their_order() {
        assert_eq!(order(&(1u64 << 60 | 1).into(), &(1u64 << 60).into()), Some(Ordering::Greater));
    }
}
