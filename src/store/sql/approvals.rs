//! A laptop's Approvals, as rows. Each changes once: when it stops being Pending.

use jiff::Timestamp;
use kube::ResourceExt;

use super::Sql;
use super::connection::Value;
use crate::api::{Approval, ApprovalPhase, Time, names};
use crate::store::Error;

impl Sql {
    /// Stores an Approval unless there is one of its name, and gives the one that is then there.
    pub async fn create_approval(&self, mut approval: Approval) -> Result<Approval, Error> {
        let (name, now) = (approval.name_any(), Time::now());
        approval.metadata.creation_timestamp = Some(now.0.into());
        approval.status = Some(approval.next_status(ApprovalPhase::Pending, now));
        let run = approval.labels().get(names::RUN_LABEL).map_or("", String::as_str);
        let sql = "INSERT INTO weir_approvals (namespace, name, run_uid, created_at, pending, object)
            VALUES ($1, $2, $3, $4, 1, $5) ON CONFLICT DO NOTHING RETURNING name";
        self.query(sql, [name.as_str().into(), run.into(), Timestamp::now().as_microsecond().into(), json(&approval)])
            .await?;
        Ok(self.get_approval(&name).await?.unwrap_or(approval))
    }

    /// The Approval with that name.
    pub async fn get_approval(&self, name: &str) -> Result<Option<Approval>, Error> {
        Ok(self.approvals("name = $2", name).await?.pop())
    }

    /// All Approvals of the Run with that UID, oldest first.
    pub async fn list_approvals(&self, run_uid: &str) -> Result<Vec<Approval>, Error> {
        self.approvals("run_uid = $2 ORDER BY created_at", run_uid).await
    }

    /// Stores `approval` with its decision, or in the phase `undecided` if it has none, unless the stored one is no
    /// longer Pending. Gives the one that is then there.
    pub async fn settle_approval(
        &self,
        mut approval: Approval,
        undecided: ApprovalPhase,
    ) -> Result<Option<Approval>, Error> {
        let name = approval.name_any();
        approval.status = Some(approval.next_status(undecided, Time::now()));
        let sql = "UPDATE weir_approvals SET object = $3, pending = 0
            WHERE namespace = $1 AND name = $2 AND pending = 1 RETURNING name";
        self.query(sql, [name.as_str().into(), json(&approval)]).await?;
        self.get_approval(&name).await
    }

    async fn approvals(&self, clauses: &str, value: &str) -> Result<Vec<Approval>, Error> {
        let sql = format!("SELECT object FROM weir_approvals WHERE namespace = $1 AND {clauses}");
        let unreadable = |error| Error::Broken(format!("a stored Approval cannot be read: {error}"));
        let rows = self.query(&sql, [value.into()]).await?;
        rows.iter().map(|row| serde_json::from_str(row.get(0)?).map_err(unreadable)).collect()
    }
}

fn json(approval: &Approval) -> Value {
    Value::Text(Some(serde_json::json!(approval).to_string()))
}
