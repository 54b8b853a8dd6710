//! The webhook's certificate: issued by whichever replica finds the Secret empty, and shared through it.
//!
//! It is its own authority and does not expire. All that it proves is that a verdict comes from the controller, so an
//! expiry would add nothing but a way to fail.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use futures::StreamExt;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration as Configuration;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::PostParams;
use kube::runtime::watcher;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::Webhook;
use crate::clients::kubernetes::{MANAGER, explain, timed};
use crate::controller::time::Backoff;
use crate::controller::watch::{Change, watch};

const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";
const RETRY: Backoff = Backoff { first: Duration::from_millis(100), most: Duration::from_secs(30) };

impl Webhook {
    /// Puts the certificate in place at first and whenever the configuration changes: as when a tool has wiped its
    /// `caBundle`, or another replica has issued a new certificate.
    pub(super) async fn keep_certified(&self) {
        let config = watcher::Config::default().fields(&format!("metadata.name={}", self.name));
        let mut changes = pin!(watch::<Configuration>(&self.context, Api::all(self.context.client.clone()), config));
        while let Some(change) = changes.next().await {
            let mut failures = 0;
            while !matches!(change, Change::Listing)
                && let Err(error) = self.certify().await
            {
                // Replicas that start together race, and all but one lose.
                if failures > 1 {
                    tracing::warn!(error = format!("{error:#}"), "cannot set up the webhook's certificate");
                }
                tokio::time::sleep(RETRY.pause(failures)).await;
                failures += 1;
            }
        }
    }

    async fn certify(&self) -> anyhow::Result<()> {
        let (client, name) = (&self.context.client, &self.name);
        let params = PostParams { field_manager: Some(MANAGER.into()), ..Default::default() };
        let plain = |error| anyhow!(explain(&error));
        let secrets = Api::<Secret>::namespaced(client.clone(), &self.namespace);
        let mut secret = timed(secrets.get(name)).await.map_err(plain)?;
        if load(&secret).is_err() {
            let issued = rcgen::generate_simple_self_signed([format!("{name}.{}.svc", self.namespace)])?;
            let pems = [(CERTIFICATE, issued.cert.pem()), (KEY, issued.signing_key.serialize_pem())];
            secret.data = Some(pems.map(|(key, pem)| (key.into(), ByteString(pem.into()))).into());
            secret = timed(secrets.replace(name, &params, &secret)).await.map_err(plain)?;
        }
        let (server, certificate) = load(&secret)?;

        let configurations = Api::<Configuration>::all(client.clone());
        if let Some(mut configuration) = timed(configurations.get_opt(name)).await.map_err(plain)? {
            let mut changed = false;
            for webhook in configuration.webhooks.iter_mut().flatten() {
                changed |= webhook.client_config.ca_bundle.replace(certificate.clone()).as_ref() != Some(certificate);
            }
            if changed {
                timed(configurations.replace(name, &params, &configuration)).await.map_err(plain)?;
            }
        }
        *self.acceptor.lock() = Some(Arc::new(server).into());
        Ok(())
    }
}

/// The server's settings from a Secret, and its certificate as PEM.
fn load(secret: &Secret) -> anyhow::Result<(ServerConfig, &ByteString)> {
    let value = |key| secret.data.as_ref().and_then(|data| data.get(key)).with_context(|| format!("no `{key}`"));
    let chain = CertificateDer::pem_slice_iter(&value(CERTIFICATE)?.0).collect::<Result<_, _>>()?;
    let key = PrivateKeyDer::from_pem_slice(&value(KEY)?.0)?;
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let server = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    Ok((server.with_no_client_auth().with_single_cert(chain, key)?, value(CERTIFICATE)?))
}
