//! The `calculator`, `code` and `date` nodes.

use std::sync::Arc;

use serde_json::Value;

use crate::api::nodes::{Calculator, Code, Date, time_zone};
use crate::api::{Fault, FaultKind, Time};
use crate::nodes::{Context, Execute, Output, Report, Stop};
use crate::script::{Expression, Scope, text};

/// The key under which `date` notes the time, so that a resume sees the same.
const CLOCK: &str = "clock";
/// Every integer up to this is a float too.
const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

impl Execute for Calculator {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        let source = cx.text_or_input(self.expression.as_ref())?;
        let failed = |cause: &dyn std::fmt::Display| Fault::failed(format!("in `{source:.80}`: {cause}"));
        let expression = Expression::arithmetic(&source).map_err(|error| failed(&error))?;
        let value = cx.services.workers.evaluate(&expression, &Scope::default()).await.map_err(|e| failed(&e))?;
        match value.as_f64() {
            Some(number) if number.fract() == 0.0 && number.abs() < EXACT => {
                Ok(Output::success(Value::from(number as i64)))
            }
            Some(_) => Ok(Output::success(value)),
            None => Err(failed(&format_args!("the result, {:.80}, is not a number", text(&value))).into()),
        }
    }
}

impl Execute for Code {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        if !cx.services.allows_code {
            let why = "`code` is switched off, by the ExecutorPool's `allowCode` or the chart's";
            return Err(Fault::new(FaultKind::Denied, why).into());
        }
        let code = cx.plan.scripts.code(&self.source).map_err(Fault::failed)?;
        let (printed, result) =
            cx.services.workers.run(&code, &cx.scope, self.timeout.unwrap_or(Self::TIMEOUT).0).await;
        if !printed.is_empty() {
            cx.host.report(Report::Log(printed));
        }
        Ok(Output::success(result.map_err(Fault::from)?))
    }
}

impl Execute for Date {
    async fn execute(&self, cx: &Context<'_>) -> Result<Output, Stop> {
        let name = self.time_zone.as_ref().map_or_else(|| Ok("UTC".into()), |name| cx.text(name))?;
        let zone = time_zone(name.trim()).map_err(Fault::failed)?;
        let now = cx.host.noted(CLOCK).map(Arc::unwrap_or_clone).unwrap_or_else(|| {
            let now = Value::from(Time::now().to_string());
            cx.host.note(CLOCK, now.clone());
            now
        });
        let now: jiff::Timestamp = text(&now).parse().map_err(Fault::failed)?;
        let (sentence, iso) = describe(&now.to_zoned(zone));
        cx.extra("iso", iso);
        Ok(Output::success(Value::from(sentence)))
    }
}

fn describe(now: &jiff::Zoned) -> (String, String) {
    let write = |format| now.strftime(format).to_string();
    (write("Current date and time in %Q: %Y-%m-%d %H:%M:%S %Z"), write("%Y-%m-%dT%H:%M:%S%:z"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_date_is_a_sentence_in_its_zone() {
        let now: jiff::Timestamp = "2026-04-13T14:08:18.9Z".parse().unwrap();
        let at = |zone| describe(&now.to_zoned(time_zone(zone).unwrap()));
        assert_eq!(at("UTC").0, "Current date and time in UTC: 2026-04-13 14:08:18 UTC");
        let (sentence, iso) = at("europe/paris");
        assert_eq!(sentence, "Current date and time in Europe/Paris: 2026-04-13 16:08:18 CEST");
        assert_eq!(iso, "2026-04-13T16:08:18+02:00");
    }
}
