//! The `mcp` and `a2a` nodes against other people's implementations of those protocols.

mod a2a;
mod conformance;
mod mcp;

use std::net::{Ipv4Addr, SocketAddr};

use serde_json::{Value, json};
use tokio::net::{TcpSocket, TcpStream};

use crate::support::{Command, Folder, Process, eventually, manifests, named, repository, resource, tier};

/// A server on a port that stays its own across restarts.
struct Peer {
    url: String,
    address: SocketAddr,
    command: Box<dyn Fn(&str) -> Command>,
    process: Process,
    _reservation: TcpSocket,
}

impl Peer {
    async fn start(command: impl Fn(&str) -> Command + 'static) -> Self {
        // Bound but not listening, it keeps the port from being given out, and does not keep the server from it.
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        let address = socket.local_addr().unwrap();
        let process = launch(&command, address).await;
        Self { url: format!("http://{address}"), address, command: Box::new(command), process, _reservation: socket }
    }

    async fn python(script: &'static str) -> Self {
        Self::start(move |port| Command::new(tier::peer_tool("PYTHON"), &[&file(script), port])).await
    }

    async fn restart(&mut self) {
        self.process.signal("KILL").await;
        self.process.output().await;
        self.process = launch(&self.command, self.address).await;
    }
}

async fn launch(command: &dyn Fn(&str) -> Command, address: SocketAddr) -> Process {
    let mut process = command(&address.port().to_string()).spawn();
    tokio::select! {
        _ = eventually("the server to listen", async || TcpStream::connect(address).await) => process,
        ended = process.output() => panic!("the server has exited: {}", ended.printed()),
    }
}

fn file(name: &str) -> String {
    repository("hack/peers").join(name).to_str().unwrap().into()
}

/// One of the programs in `@modelcontextprotocol`, kept to loopback.
fn node(package: &str) -> Command {
    let program = format!("{}/@modelcontextprotocol/{package}/dist/index.js", tier::peer_tool("NODE_MODULES"));
    Command::new(tier::peer_tool("NODE"), &["--require", &file("loopback.cjs"), &program])
}

/// A Flow with the Connection `peer`, which a second `weir run` resumes.
struct Trial(Folder);

impl Trial {
    /// The nodes run one after another, whatever errors they end in.
    fn chain(connection: Value, nodes: Value, more: &[Value]) -> Self {
        let mut nodes: Vec<Value> = serde_json::from_value(nodes).unwrap();
        nodes.iter_mut().for_each(|node| node["onError"] = "skip".into());
        let edges: Vec<_> =
            nodes.windows(2).map(|pair| json!({"from": pair[0]["name"], "to": pair[1]["name"]})).collect();
        Self::new(connection, json!({"nodes": nodes, "edges": edges}), more)
    }

    fn new(connection: Value, flow: Value, more: &[Value]) -> Self {
        let own = [resource("Connection", "peer", connection), resource("Flow", "main", flow)];
        Self(Folder::with(&[("all.yaml", &manifests(own.iter().chain(more)))]))
    }

    fn spawn(&self) -> Process {
        self.0.weir(&["run", "all.yaml", "--name", "run", "--store", "store.db", "-o", "json"]).spawn()
    }

    async fn run(&self) -> Nodes {
        Nodes::of(self.spawn()).await
    }
}

/// The nodes in an ended Run's status.
struct Nodes(Value);

impl Nodes {
    async fn of(mut process: Process) -> Self {
        Self(process.output().await.json()["status"]["nodes"].take())
    }

    #[track_caller]
    fn output(&self, name: &str) -> &Value {
        let node = named(&self.0, name);
        assert_eq!(node["phase"], "Succeeded", "{node:#}");
        &node["output"]
    }

    #[track_caller]
    fn assert_fault(&self, name: &str, outcome: &str, words: &str) {
        let node = named(&self.0, name);
        assert!(node["outcome"] == outcome && node["error"].as_str().unwrap().contains(words), "{node:#}");
    }
}
