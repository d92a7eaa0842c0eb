use std::env;
use std::path::PathBuf;

use anyhow::Result;
use tokio::runtime::Runtime;

use crate::service::data::DataFolder;
use crate::store::Change;

/// The options of a command that can also work on the server's database, with no credential.
/// Whoever can write the database is an admin already. This gives them no key.
#[derive(clap::Args)]
pub struct ServerSide {
    /// If no admin can log in: work on the server's data folder itself, with no profile
    #[arg(long, value_name = "DATA")]
    data: Option<PathBuf>,
    /// With --data: the server's database, if it is not in that folder [env: POLICYSEAL_DATABASE]
    #[arg(long, value_name = "URL", requires = "data")]
    database: Option<String>,
}

impl ServerSide {
    /// Runs `work` in one transaction. Without `--data` it does nothing, and returns `None`.
    pub fn run_change<T>(
        self,
        work: impl AsyncFnOnce(&mut Change) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(data) = self.data else {
            return Ok(None);
        };
        // As an `env` of the argument, the variable would demand --data of every caller.
        let database = self.database.or(env::var("POLICYSEAL_DATABASE").ok());
        let database = database.filter(|url| !url.is_empty());
        Runtime::new()?.block_on(async {
            let store = DataFolder(data).open(database.as_deref()).await?;
            let mut change = store.change().await?;
            let result = work(&mut change).await?;
            change.commit().await?;
            store.close().await;
            Ok(Some(result))
        })
    }
}
