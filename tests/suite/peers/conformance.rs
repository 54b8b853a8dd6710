//! The client scenarios of MCP's own conformance suite that apply. docs/mcp.md says why the others do not.

use super::{file, node};
use crate::support::{Folder, tier};

const SCENARIOS: [(&str, &str); 11] = [
    ("initialize", "2025-11-25"),
    ("tools_call", "2025-11-25"),
    ("sse-retry", "2025-11-25"),
    ("tools_call", "2026-07-28"),
    ("request-metadata", "2026-07-28"),
    ("http-standard-headers", "2026-07-28"),
    ("http-custom-headers", "2026-07-28"),
    ("http-invalid-tool-headers", "2026-07-28"),
    ("json-schema-ref-no-deref", "2026-07-28"),
    ("sep-2322-client-request-state", "2026-07-28"),
    ("auth/client-credentials-basic", ""),
];

#[tokio::test]
#[ignore = "needs the peers"]
async fn every_scenario_that_applies_passes() {
    let client = [&tier::peer_tool("PYTHON"), &file("conformance_client.py"), env!("CARGO_BIN_EXE_weir")].join(" ");
    let (folder, mut failures) = (Folder::with(&[]), String::new());
    for (scenario, revision) in SCENARIOS {
        let command = node("conformance").args(["client", "--command", &client, "--scenario", scenario]);
        let revision = ["--spec-version", revision].into_iter().filter(|_| !revision.is_empty());
        let output = command.args(revision).current_dir(folder.path()).output().await;
        if output.code != Some(0) || !output.printed().contains("OVERALL: PASSED") {
            failures += &output.printed();
        }
    }
    assert!(failures.is_empty(), "{failures}");
}
