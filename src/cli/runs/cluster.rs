//! The Runs of one namespace of a cluster.

use std::path::PathBuf;
use std::pin::pin;

use anyhow::{anyhow, bail};
use clap::Args;
use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Resource;
use kube::api::{DynamicObject, ListParams, Patch, PatchParams, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Config, ResourceExt};
use serde_json::json;

use crate::api::Run;
use crate::cli::exit::refusal;
use crate::cli::{input, terminal};
use crate::clients::kubernetes::{MANAGER, code, explain, timed};

#[derive(Args)]
#[command(next_help_heading = "Where")]
pub struct ClusterFlags {
    /// The namespace. Defaults to the context's
    #[arg(short, long, value_parser = input::name)]
    pub namespace: Option<String>,
    /// The kubeconfig's context to use
    #[arg(long)]
    context: Option<String>,
    /// The kubeconfig. Defaults to $KUBECONFIG, or else ~/.kube/config
    #[arg(long, value_name = "PATH")]
    kubeconfig: Option<PathBuf>,
}

impl ClusterFlags {
    pub async fn connect(&self) -> anyhow::Result<Cluster> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let config = match self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from) {
            Ok(file) => Config::from_custom_kubeconfig(file, &options).await,
            Err(error) if self.kubeconfig.is_some() || self.context.is_some() => Err(error),
            Err(error) => Config::incluster().map_err(|_| error),
        };
        // A parser's message would quote the file, which holds credentials.
        let unusable =
            |error: String| refusal(format!("no cluster to use: {}", error.lines().next().unwrap_or_default()));
        let config = config.map_err(|error| unusable(error.to_string()))?;
        let namespace = self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        let client = Client::try_from(config).map_err(|error| unusable(explain(&error)))?;
        Ok(Cluster { client, namespace })
    }
}

#[derive(Clone)]
pub struct Cluster {
    pub client: Client,
    pub namespace: String,
}

/// Makes one request, with a time limit and an error in words.
pub async fn request<T>(request: impl Future<Output = kube::Result<T>>) -> anyhow::Result<T> {
    timed(request).await.map_err(|error| match (code(&error), explain(&error)) {
        (Some(404), message) if message.contains("page not found") => anyhow!("Weir is not installed in this cluster"),
        (Some(400..500), message) => refusal(message),
        (Some(_), message) => anyhow!(message),
        (None, message) => anyhow!("cannot reach the cluster: {message}"),
    })
}

fn tidy(mut run: Run) -> Run {
    run.metadata.managed_fields = None;
    run
}

impl Cluster {
    pub fn runs(&self) -> Api<Run> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub async fn get(&self, name: &str) -> anyhow::Result<Option<Run>> {
        Ok(request(self.runs().get_opt(name)).await?.map(tidy))
    }

    /// The newest Runs, newest first. The API server cannot sort, so every page is read.
    pub async fn list(&self, limit: usize) -> anyhow::Result<Vec<Run>> {
        let resource = kube::api::ApiResource::erase::<Run>(&());
        let api = Api::<DynamicObject>::namespaced_with(self.client.clone(), &self.namespace, &resource);
        let (mut runs, mut params) = (Vec::new(), ListParams::default().limit(200));
        loop {
            let page = request(api.list(&params)).await?;
            for object in page.items {
                let name = object.name_any();
                match object.try_parse() {
                    Ok(run) => runs.push(tidy(run)),
                    Err(error) => terminal::say(&terminal::plain(&format!("The Run `{name}` is unreadable: {error}"))),
                }
            }
            runs.sort_by_key(|run| std::cmp::Reverse(run.creation_timestamp()));
            runs.truncate(limit);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(runs);
            }
        }
    }

    pub async fn create(&self, run: &Run) -> anyhow::Result<Run> {
        let params = PostParams { field_manager: Some(MANAGER.into()), ..Default::default() };
        request(self.runs().create(&params, run)).await.map(tidy)
    }

    /// Creates the ConfigMaps that a new Run waits for, to be deleted with it. If that fails, the Run is deleted.
    pub async fn upload(&self, run: &Run, parts: Vec<ConfigMap>) -> anyhow::Result<()> {
        let api = Api::<ConfigMap>::namespaced(self.client.clone(), &self.namespace);
        let params = PostParams { field_manager: Some(MANAGER.into()), ..Default::default() };
        for mut part in parts {
            part.metadata.owner_references = run.owner_ref(&()).map(|owner| vec![owner]);
            if let Err(error) = request(api.create(&params, &part)).await {
                request(self.runs().delete(&run.name_any(), &Default::default())).await.ok();
                return Err(error.context("cannot upload the files, which travel as ConfigMaps"));
            }
        }
        Ok(())
    }

    pub async fn cancel(&self, run: &Run) -> anyhow::Result<()> {
        let patch = Patch::Merge(json!({"metadata": {"uid": run.uid()}, "spec": {"cancel": true}}));
        request(self.runs().patch_metadata(&run.name_any(), &PatchParams::default(), &patch)).await.map(drop)
    }

    /// Shows each version of a Run to `enough` until that says so. It outlasts a restart of the API server.
    pub async fn follow(&self, run: &Run, mut enough: impl FnMut(&Run) -> bool) -> anyhow::Result<Run> {
        let name = run.name_any();
        let mut versions = pin!(watcher::watch_object(self.runs(), &name).default_backoff());
        let mut failures = 0;
        loop {
            match versions.next().await {
                Some(Ok(Some(seen))) if seen.uid() == run.uid() && enough(&seen) => return Ok(tidy(seen)),
                Some(Ok(Some(seen))) if seen.uid() == run.uid() => failures = 0,
                Some(Err(_)) if failures < 8 => failures += 1,
                Some(Err(error)) => bail!("cannot watch the Run `{name}`, which goes on: {error}"),
                _ => bail!("the Run `{name}` was deleted"),
            }
        }
    }
}
