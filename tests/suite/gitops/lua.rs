//! Argo CD's health checks, in the version of Lua that it embeds.

use serde_json::{Value, json};
use weir::api::{Health, KINDS, Time, set_conditions};

use crate::support::{Command, repository};

fn literal(value: &Value) -> String {
    let table = |members: Vec<String>| format!("{{{}}}", members.join(", "));
    match value {
        Value::Null => "nil".into(),
        Value::Array(items) => table(items.iter().map(literal).collect()),
        Value::Object(fields) => table(fields.iter().map(|(key, it)| format!("{key} = {}", literal(it))).collect()),
        scalar => scalar.to_string(),
    }
}

fn status(health: Health, generation: i64, phase: Option<&str>) -> Value {
    let mut conditions = Vec::new();
    set_conditions(&mut conditions, &health.aspects(), ("Reason", "why"), Some(generation), Time::now());
    json!({"observedGeneration": generation, "conditions": conditions, "phase": phase})
}

#[tokio::test]
#[ignore = "needs Lua"]
async fn every_kind_has_a_health_check_that_follows_its_conditions() {
    let text = std::fs::read_to_string(repository("config/argocd/argocd-cm.yaml")).unwrap();
    let settings: Value = serde_saphyr::from_str(&text).unwrap();
    let excluded: Value = serde_saphyr::from_str(settings["data"]["resource.exclusions"].as_str().unwrap()).unwrap();
    assert_eq!(excluded[0]["kinds"], json!(["Journal"]));

    for (kind, _) in KINDS.iter().filter(|(kind, _)| *kind != "Journal") {
        let script = settings["data"][format!("resource.customizations.health.weir.dev_{kind}")].as_str();
        let script = script.unwrap_or_else(|| panic!("{kind} has no health check"));
        let undecided = if *kind == "Approval" { "Suspended" } else { "Progressing" };
        let cases = [
            (Value::Null, false, "Progressing"),
            (status(Health::Ready, 1, None), false, "Progressing"),
            (status(Health::Ready, 2, None), false, "Healthy"),
            (status(Health::Ready, 2, None), true, "Suspended"),
            (status(Health::Reconciling, 2, None), false, undecided),
            (status(Health::Reconciling, 2, Some("Waiting")), false, "Suspended"),
            (status(Health::Stalled, 2, None), true, "Degraded"),
        ];
        let mut program = format!("local function check()\n{script}\nend\n");
        for (status, suspend, _) in &cases {
            let object =
                json!({"kind": kind, "metadata": {"generation": 2}, "spec": {"suspend": suspend}, "status": status});
            // Argo CD gives a script few of Lua's libraries.
            program += &format!("print(setfenv(check, {{ipairs = ipairs, obj = {}}})().status)\n", literal(&object));
        }
        let printed = Command::new("lua5.1", &["-"]).stdin(program).succeed().await;
        assert_eq!(printed.lines().collect::<Vec<_>>(), cases.map(|(_, _, health)| health), "{kind}");
    }
}
