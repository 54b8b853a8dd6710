//! Pages as rows.

use async_trait::async_trait;
use bytes::Bytes;

use super::Sql;
use super::connection::Value;
use crate::api::Time;
use crate::store::{Error, Page, Pages, token};

/// The most pages that one statement deletes.
const BATCH: usize = 250;

#[async_trait]
impl Pages for Sql {
    async fn page(&self, name: &str) -> Result<Option<Page>, Error> {
        let sql = "SELECT version, data FROM weir_pages WHERE namespace = $1 AND name = $2";
        let Some(row) = self.query(sql, [name.into()]).await?.pop() else { return Ok(None) };
        Ok(Some(Page { version: row.get(0)?, data: row.get::<Vec<u8>>(1)?.into() }))
    }

    async fn swap(&self, name: &str, over: Option<&str>, data: Bytes, expires: Option<Time>) -> Result<bool, Error> {
        if over.is_none() {
            // A laptop has no sweeper, so whatever adds a page also makes room.
            self.delete_some_pages(Time::now()).await?;
        }
        let sql = "INSERT INTO weir_pages (namespace, name, version, expires_at, data) VALUES ($1, $2, $3, $4, $5)
            ON CONFLICT (namespace, name) DO UPDATE SET version = $3, expires_at = $4, data = $5
            WHERE weir_pages.version = $6 RETURNING version";
        let (version, expires) = (token().to_string(), Value::Integer(expires.map(|at| at.0.as_microsecond())));
        let values = [name.into(), (*version).into(), expires, Value::Blob(Some(data)), over.unwrap_or("").into()];
        Ok(!self.query(sql, values).await?.is_empty())
    }
}

impl Sql {
    /// Deletes pages that have expired, and says whether there may be more.
    pub(super) async fn delete_some_pages(&self, now: Time) -> Result<bool, Error> {
        // The outer test is made again on a row that was renewed meanwhile.
        let sql = "DELETE FROM weir_pages WHERE namespace = $1 AND expires_at <= $2 AND name IN (
            SELECT name FROM weir_pages WHERE namespace = $1 AND expires_at <= $2 LIMIT $3
        ) RETURNING version";
        Ok(self.query(sql, [now.0.as_microsecond().into(), BATCH.into()]).await?.len() == BATCH)
    }
}
