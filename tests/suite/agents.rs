//! Agents in pods.

use serde_json::{Value, json};

use crate::support::{Namespace, manifests, resource};

mod cluster {
    use super::*;
    use crate::support::{Mock, Reach, condition, named};

    /// Creates a Run of the Flow `main`, and gives it once it has ended.
    async fn finish(namespace: &Namespace, name: &str, mut spec: Value) -> Value {
        spec["flowRef"] = json!({"name": "main"});
        namespace.apply(&manifests([&resource("Run", name, spec)])).await;
        namespace.finished(name).await
    }

    #[tokio::test]
    #[ignore = "needs a cluster"]
    async fn a_conversation_outlives_its_runs_and_a_run_waits_for_its_skill() {
        let (namespace, mock) =
            (Namespace::create("agent").await, Mock::start(Reach::Pods, json!({"model": "ok"})).await);
        let flow = json!({"nodes": [{"name": "helper", "agent": {"skill": "tone", "memory": {}}}]});
        namespace.apply(&manifests(mock.resources().iter().chain([&resource("Flow", "main", flow)]))).await;
        let add_skill = async {
            let waits = |run: &Value| run["status"]["message"].to_string().contains("Skill `tone`");
            namespace.wait_for("runs", "first", waits).await;
            namespace.apply(&manifests([&resource("Skill", "tone", json!({"instructions": "Be brief"}))])).await;
        };
        let (first, ()) =
            tokio::join!(finish(&namespace, "first", json!({"conversation": "c", "input": "one"})), add_skill);
        assert_eq!(named(&first["status"]["nodes"], "helper")["turns"], 1, "{first:#}");
        namespace.wait_for("skills", "tone", |skill| condition(skill, "Ready")["status"] == "True").await;

        namespace.kubectl(&["delete", "run", "first"]).succeed().await;
        finish(&namespace, "second", json!({"conversation": "c", "input": "two"})).await;
        let messages = mock.bodies("model")[1]["messages"].as_array().unwrap().clone();
        assert_eq!(
            messages.iter().map(|message| &message["content"]).collect::<Vec<_>>(),
            ["Be brief", "one", "ok", "two"]
        );
    }
}

/// Outside `make test`. CONTRIBUTING.md says how to run it.
mod slow {
    use tokio::net::{TcpListener, TcpStream};

    use super::*;
    use crate::support::{Command, eventually, named, tier};

    /// No model could guess its answer.
    const SERVER: &str = r#"
import sys
from mcp.server.mcpserver import MCPServer

server = MCPServer("stock", log_level="WARNING")

@server.tool(structured_output=False)
def stock(item: str) -> str:
    "Gives the number of an item that is in stock."
    return f"{item}: 7319 in stock"

server.run("streamable-http", host=sys.argv[1], port=int(sys.argv[2]))
"#;

    #[tokio::test]
    #[ignore = "needs a cluster, the peers and the tool model"]
    async fn a_real_model_answers_from_a_real_mcp_server() {
        let address = TcpListener::bind((tier::host_address(), 0)).await.unwrap().local_addr().unwrap();
        let arguments = ["-c", SERVER, &address.ip().to_string(), &address.port().to_string()];
        let _server = Command::new(tier::peer_tool("PYTHON"), &arguments).spawn();
        eventually("the MCP server to listen", async || TcpStream::connect(address).await).await;

        let agent = json!({"temperature": 0, "maxTokens": 60, "maxSteps": 3, "tools": [{"mcp": "stock"}]});
        let model = json!({"provider": "openai", "model": "smol", "url": tier::tool_model_pod_url()});
        let objects = [
            resource("Model", "default", model),
            resource("Connection", "stock", json!({"mcp": {"url": format!("http://{address}/mcp")}})),
            resource("Flow", "main", json!({"nodes": [{"name": "helper", "agent": agent}]})),
            resource("Run", "run", json!({"flowRef": {"name": "main"}, "input": "How many bolts are in stock?"})),
        ];
        let status = status_of(&objects).await;
        assert!(status["output"].to_string().replace(',', "").contains("7319"), "{status:#}");
        assert_eq!(named(&status["nodes"], "helper")["tools"], json!({"stock": 1}));
        println!("{}", status["nodes"]);
    }

    #[tokio::test]
    #[ignore = "needs a cluster and the vision model"]
    async fn a_real_model_describes_an_image() {
        use base64::prelude::{BASE64_STANDARD, Engine};

        let disc = |x: u32, y: u32| x.abs_diff(128).pow(2) + y.abs_diff(128).pow(2) < 100 * 100;
        let picture = image::RgbImage::from_fn(256, 256, |x, y| if disc(x, y) { [220, 0, 0] } else { [255; 3] }.into());
        let mut png = std::io::Cursor::new(vec![]);
        picture.write_to(&mut png, image::ImageFormat::Png).unwrap();
        let input = json!({"mediaType": "image/png", "data": BASE64_STANDARD.encode(png.into_inner())});
        let llm =
            json!({"prompt": "Describe the image.", "images": ["{{ input }}"], "temperature": 0, "maxTokens": 30});
        let status = status_of(&[
            resource(
                "Model",
                "default",
                json!({"provider": "openai", "model": "smol", "url": tier::vision_model_pod_url()}),
            ),
            resource("Run", "run", json!({"flow": {"nodes": [{"name": "look", "llm": llm}]}, "input": input})),
        ])
        .await;
        assert!(
            status["output"].as_str().is_some_and(|text| text.contains("red") && text.contains("circle")),
            "{status:#}"
        );
        println!("{}", status["output"]);
    }

    /// The status with which the Run `run` among the objects ends.
    async fn status_of(objects: &[Value]) -> Value {
        let namespace = Namespace::create("agent").await;
        namespace.apply(&manifests(objects)).await;
        // On a busy machine the model takes longer than other tests may wait.
        let ended = ["wait", "run/run", "--for=condition=Finished", "--timeout=60s"];
        for _ in 0..10 {
            if namespace.kubectl(&ended).output().await.code == Some(0) {
                break;
            }
        }
        namespace.get("runs", "run").await["status"].take()
    }
}
