//! A namespace with the people of config/samples/roles.yaml.

use serde_json::Value;

use crate::support::{Command, Folder, Namespace, eventually, repository, tier};

/// A user's name, and their one group.
pub type User = (&'static str, &'static str);

pub const AUTHOR: User = ("abe", "authors");
pub const INTEGRATOR: User = ("ida", "integrators");
pub const SUPPORT: User = ("sue", "support");
pub const FINANCE: User = ("fay", "finance");

pub struct Team(pub Namespace);

impl Team {
    pub async fn create() -> Self {
        let team = Self(Namespace::create("trust").await);
        team.0.apply(&std::fs::read_to_string(repository("config/samples/roles.yaml")).unwrap()).await;
        eventually("the last binding to hold", async || {
            let output = team.kubectl(FINANCE, &["auth", "can-i", "patch", "approvals.weir.dev"]).output().await;
            (output.code == Some(0)).then_some(()).ok_or(output.printed())
        })
        .await;
        team
    }

    pub fn kubectl(&self, (user, group): User, arguments: &[&str]) -> Command {
        self.0.kubectl(&["--as", user, "--as-group", group]).args(arguments)
    }

    pub fn create_as(&self, user: User, object: &Value) -> Command {
        self.kubectl(user, &["create", "-f", "-"]).stdin(object.to_string())
    }

    pub fn patch(&self, user: User, object: &str, patch: Value) -> Command {
        self.kubectl(user, &["patch", object, "--type=merge", "--patch", &patch.to_string()])
    }

    /// `weir`, with a kubeconfig in `folder` that impersonates the user.
    pub fn weir(&self, (user, group): User, folder: &Folder, arguments: &[&str]) -> Command {
        let mut config = kube::config::Kubeconfig::read_from(tier::kubeconfig()).unwrap();
        for login in config.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
            (login.impersonate, login.impersonate_groups) = (Some(user.into()), Some(vec![group.into()]));
        }
        let path = folder.write(user, serde_json::to_string(&config).unwrap());
        self.0.weir(arguments).env("KUBECONFIG", path)
    }
}

/// Insists that a command fails, for that reason.
pub async fn refused(command: Command, reason: &str) {
    let output = command.output().await;
    assert!(output.code != Some(0) && output.stderr.contains(reason), "expected `{reason}` in {output:#?}");
}
