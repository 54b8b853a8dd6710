//! Pools of connections: one for each way of resolving names and trusting servers.

use std::error::Error;
use std::net::SocketAddr;
use std::time::Duration;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Certificate, Client, Identity, Proxy, redirect};
use tokio::sync::OnceCell;

use crate::api::{Fault, FaultKind, egress};
use crate::clients::shared::Shared;
use crate::clients::{Again, CallError, Mask};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Below the minute after which common load balancers drop an idle connection, which could cost a POST its answer.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(50);

/// All that decides whether two requests may share a connection.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Transport {
    /// Whether names may lead only to public addresses.
    pub guarded: bool,
    pub ca: Option<String>,
    /// The client's certificate chain and key.
    pub identity: Option<String>,
    pub proxy: Option<String>,
}

/// The pools of a process.
#[derive(Clone, Default)]
pub(in crate::clients) struct Transports(Shared<(Transport, bool), OnceCell<Client>>);

impl Transports {
    pub(super) async fn client(&self, transport: &Transport, https: bool) -> Result<Client, Fault> {
        let tls = https || transport.proxy.as_ref().is_some_and(|proxy| proxy.starts_with("https"));
        let build = async || {
            if !tls {
                return transport.build(false);
            }
            // Reading the system's roots takes tens of milliseconds.
            let transport = transport.clone();
            tokio::task::spawn_blocking(move || transport.build(true)).await.map_err(Fault::failed)?
        };
        self.0.get((transport.clone(), tls), OnceCell::new).get_or_try_init(build).await.cloned()
    }
}

impl Transport {
    fn build(&self, tls: bool) -> Result<Client, Fault> {
        let mut builder = Client::builder()
            .user_agent(concat!("weir/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .no_proxy()
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(POOL_IDLE_TIMEOUT);
        if self.guarded {
            builder = builder.dns_resolver(PublicOnly);
        }
        if let Some(proxy) = &self.proxy {
            builder = builder.proxy(Proxy::all(proxy).map_err(|_| Fault::failed("`proxy` is not a URL"))?);
        }
        if !tls {
            builder = builder.tls_certs_only([]);
        }
        if let Some(pem) = self.ca.as_ref().filter(|_| tls) {
            let roots = Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|roots| !roots.is_empty());
            builder = builder.tls_certs_merge(roots.ok_or_else(|| Fault::failed("`tls.ca` holds no PEM certificate"))?);
        }
        if let Some(pem) = self.identity.as_ref().filter(|_| tls) {
            let invalid = |_| Fault::failed("`tls.certFrom` and `tls.keyFrom` are not a PEM certificate and its key");
            builder = builder.identity(Identity::from_pem(pem.as_bytes()).map_err(invalid)?);
        }
        builder.build().map_err(|error| Fault::failed(format!("TLS cannot be set up: {}", root_cause(&error))))
    }
}

/// Resolves names for the guarded pool. The addresses that it checks are the ones that are dialled, so a name
/// cannot change its answer in between.
struct PublicOnly;

#[derive(Debug, thiserror::Error)]
#[error("its host is not at a public address ({0}); only a Connection can reach it")]
struct NotPublic(&'static str);

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let addresses: Vec<SocketAddr> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            match addresses.iter().find_map(|address| egress::special_range(address.ip())) {
                Some(range) => Err(NotPublic(range).into()),
                None => Ok(Box::new(addresses.into_iter()) as Addrs),
            }
        })
    }
}

/// What it means that a request got no answer, or only part of one.
pub(super) fn failure(error: reqwest::Error, mask: &Mask) -> CallError {
    let error = error.without_url();
    let cause = mask.excerpt(&root_cause(&error).to_string());
    let (kind, again, what) = if let Some(denial) = causes(&error).find(|cause| cause.is::<NotPublic>()) {
        return Fault::new(FaultKind::Denied, denial).into();
    } else if error.is_builder() {
        (FaultKind::Failed, Again::Never, "the request is not valid")
    } else if causes(&error).any(|cause| cause.is::<rustls::Error>()) && error.is_connect() {
        (FaultKind::Unavailable, Again::Never, "TLS failed")
    } else if error.is_dns() {
        (FaultKind::Unavailable, Again::Always, "the host was not found")
    } else if error.is_connect() {
        (FaultKind::Unavailable, Again::Always, "cannot connect")
    } else {
        (FaultKind::Unavailable, Again::IfRepeatable, "the connection broke")
    };
    CallError::new(kind, again, format!("{what}: {cause}"))
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    // The `source` of an I/O error skips the error that it wraps.
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<std::io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}

fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    causes(error).last().unwrap_or(error)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clients::testing::Server;

    #[tokio::test]
    async fn a_name_that_resolves_to_a_special_address_is_never_dialled() {
        let server = Server::start(|_| "reached").await;
        let guarded = Transport { guarded: true, ..Transport::default() };
        let client = Transports::default().client(&guarded, false).await.unwrap();
        let error = client.get(server.url.replace("127.0.0.1", "localhost")).send().await.unwrap_err();
        let error = failure(error, &Mask::default());
        assert_eq!((error.fault.kind, error.again), (FaultKind::Denied, Again::Never));
        assert!(error.fault.message.contains("loopback") && server.seen().is_empty());
    }
}
