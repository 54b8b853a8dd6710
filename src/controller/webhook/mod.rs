//! The validating webhook, which refuses at `kubectl apply` what would otherwise only never become Ready.

mod certificate;
mod review;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::routing::post;
use axum::serve::Listener;
use axum::{Json, Router};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::Context;

/// A review holds the object twice, and each may be as large as the API server allows.
const BODY_BYTES: usize = 7 << 20;
const HANDSHAKE: Duration = Duration::from_secs(5);

/// One replica's server.
pub struct Webhook {
    context: Arc<Context>,
    /// The namespace of the Service and the Secret.
    namespace: String,
    /// Their name, and that of the ValidatingWebhookConfiguration.
    name: String,
    acceptor: Mutex<Option<TlsAcceptor>>,
}

impl Webhook {
    pub fn new(context: &Arc<Context>, namespace: &str, name: &str) -> Arc<Self> {
        let (namespace, name) = (namespace.into(), name.into());
        Arc::new(Self { context: context.clone(), namespace, name, acceptor: Mutex::default() })
    }

    /// Whether it has a certificate that the API server trusts.
    pub fn is_ready(&self) -> bool {
        self.acceptor.lock().is_some()
    }

    pub async fn serve(self: Arc<Self>, tcp: TcpListener) -> anyhow::Result<()> {
        let context = self.context.clone();
        let validate = post(async move |Json(review): Json<review::Review>| Json(review.answer(&context).await));
        let router = Router::new().route("/validate", validate).layer(DefaultBodyLimit::max(BODY_BYTES));
        let listener = TlsListener { tcp, webhook: self.clone(), handshakes: JoinSet::new() };
        tokio::select! {
            result = axum::serve(listener, router).into_future() => Ok(result?),
            () = self.keep_certified() => anyhow::bail!("the watch of the webhook's configuration has ended"),
        }
    }
}

struct TlsListener {
    tcp: TcpListener,
    webhook: Arc<Webhook>,
    /// Tasks of their own, so that a client that stalls holds up no other.
    handshakes: JoinSet<Option<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            tokio::select! {
                (stream, peer) = Listener::accept(&mut self.tcp) => {
                    let acceptor = self.webhook.acceptor.lock().clone();
                    self.handshakes.spawn(async move {
                        stream.set_nodelay(true).ok()?;
                        Some((tokio::time::timeout(HANDSHAKE, acceptor?.accept(stream)).await.ok()?.ok()?, peer))
                    });
                }
                Some(handshake) = self.handshakes.join_next() => {
                    if let Ok(Some(connection)) = handshake {
                        return connection;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}
