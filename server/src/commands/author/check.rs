mod client;

use std::path::PathBuf;

use policyseal_shared::exit::Exit;
use policyseal_shared::json;

use crate::compile::Policy;
use crate::output;

#[derive(clap::Args)]
pub struct Check {
    /// A policy folder, or one file of settings, rules, MCP servers or Markdown
    #[arg(value_name = "DIR|FILE")]
    path: PathBuf,
    /// Whom to write the findings for
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Also ask this Claude Code program, in a sandbox, what it loads of each bundle
    #[arg(long, value_name = "PATH")]
    client: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// For people
    Text,
    /// For programs
    Json,
    /// For code scanning
    Sarif,
    /// Annotations in GitHub Actions
    Github,
}

impl Check {
    pub fn run(self) -> anyhow::Result<Exit> {
        let policy = match self.path.is_dir() {
            true => Policy::read(&self.path)?,
            false => Policy::read_file(&self.path)?,
        };
        let report = match &self.client {
            Some(program) => client::check_policy(&policy, program)?,
            None => policy.check(),
        };
        output::print(match self.format {
            Format::Text => report.text(),
            Format::Json => json::to_string(&report),
            Format::Sarif => report.sarif().to_string(),
            Format::Github => report.github(),
        })?;
        Ok(Exit::success_if(!report.has_errors()))
    }
}
