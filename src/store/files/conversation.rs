//! A conversation's workspace: a log of edits that no Run owns, and that several may write at once.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Edit, Workspace};
use crate::api::{Fault, FaultKind, names};
use crate::clients::{Again, CallError};
use crate::store::{Error, LogId, Store};

/// How many times a writer tries while others keep taking the log.
const TRIES: u32 = 40;

/// Writers in one process take turns here, instead of shutting each other out. Conversations share these by chance.
static TURNS: [tokio::sync::Mutex<()>; 16] = [const { tokio::sync::Mutex::const_new(()) }; 16];

#[derive(Serialize, Deserialize)]
struct Logged {
    key: String,
    edit: Edit,
}

/// The files of one conversation.
pub struct Conversation {
    store: Arc<dyn Store>,
    log: LogId,
}

impl Conversation {
    /// Those of the conversation with that ID.
    pub fn new(store: Arc<dyn Store>, id: &str) -> Self {
        Self { store, log: LogId { id: format!("files-{}", names::digest(&[id], 32)), owner: None } }
    }

    /// The files as they are now.
    pub async fn read(&self) -> Result<Workspace, CallError> {
        Ok(fold(self.store.read(&self.log).await?, String::new()).await?.0)
    }

    /// Makes an edit, unless one with this key has been made.
    pub async fn edit(&self, key: &str, edit: &Edit) -> Result<(), CallError> {
        let _turn = TURNS[self.log.id.bytes().map(usize::from).sum::<usize>() % TURNS.len()].lock().await;
        let entry = serde_json::to_vec(&Logged { key: key.into(), edit: edit.clone() });
        let entry = Bytes::from(entry.map_err(Fault::failed)?);
        for tries in 1..=TRIES {
            // The clock only decides who wins. Fencing is what keeps the loser from writing.
            let epoch = jiff::Timestamp::now().as_microsecond().cast_unsigned();
            let appended = match self.store.open(&self.log, epoch).await {
                Ok((entries, mut appender)) => match fold(entries, key.into()).await? {
                    (_, true) => Ok(()),
                    (workspace, false) => {
                        workspace.check(edit)?;
                        appender.append(entry.clone()).await
                    }
                },
                Err(error) => Err(error),
            };
            if appended != Err(Error::Fenced) {
                return Ok(appended?);
            }
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..20 * u64::from(tries)))).await;
        }
        Err(Error::Unavailable("other Runs kept writing the conversation's files".into()).into())
    }
}

/// The files, and whether an edit has this key.
async fn fold(entries: Vec<Bytes>, key: String) -> Result<(Workspace, bool), Fault> {
    let work = move || {
        let (mut workspace, mut found) = (Workspace::default(), false);
        for entry in entries {
            let logged: Logged = serde_json::from_slice(&entry)
                .map_err(|error| Fault::failed(format!("the conversation's files cannot be read: {error}")))?;
            found |= logged.key == key;
            workspace.apply(logged.edit);
        }
        Ok((workspace, found))
    };
    tokio::task::spawn_blocking(work).await.map_err(Fault::failed)?
}

impl From<Error> for CallError {
    fn from(error: Error) -> Self {
        match error {
            Error::Unavailable(_) | Error::Fenced => {
                Self { again: Again::IfRepeatable, ..Fault::new(FaultKind::Unavailable, error).into() }
            }
            Error::Full(_) | Error::Broken(_) => Fault::failed(error).into(),
        }
    }
}
