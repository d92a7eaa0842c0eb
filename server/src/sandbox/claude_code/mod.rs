//! Asks the real Claude Code what it does with tool calls.
//!
//! ```no_run
//! # use policyseal::sandbox::claude_code::{Outcome, Setup};
//! # fn main() -> anyhow::Result<()> {
//! let setup = Setup::new("policyseal".as_ref(), "claude".as_ref(), "out/claude-code".as_ref())?;
//! let mut client = setup.start()?;
//! assert_eq!(client.call(&"Bash(curl example.com)".parse()?)?, Outcome::Denied);
//! // The managed folder can be changed here, under the running client.
//! # Ok(())
//! # }
//! ```

mod client;
pub mod loaded;
mod mock;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use policyseal_shared::Os;
use policyseal_shared::clients::Client as _;
use policyseal_shared::clients::claude_code::ClaudeCode;
use policyseal_shared::clients::claude_code::rules::{Call, Place};
use serde_json::{Value, json};

pub use client::{Client, Outcome};

use super::{API, HOME, PROJECT, Sandbox, require_program};

const PROGRAM: &str = "/sandbox/claude";

/// A client that is yet to start.
pub struct Setup {
    pub sandbox: Sandbox,
    arguments: Vec<String>,
    /// The tools of each stand-in MCP server.
    servers: BTreeMap<String, BTreeSet<String>>,
}

impl Setup {
    /// `claude` is the client's native program. `managed` is mounted live as its managed directory.
    pub fn new(policyseal: &Path, claude: &Path, managed: &Path) -> Result<Self> {
        let mut sandbox = Sandbox::new(policyseal)?;
        require_program(claude)?;
        sandbox.mount(claude, PROGRAM)?;
        sandbox.mount(managed, ClaudeCode.managed_dir(Os::Linux))?;
        Ok(Self {
            sandbox,
            arguments: Vec::new(),
            servers: BTreeMap::new(),
        })
    }

    pub fn user_settings(self, settings: &Value) -> Result<Self> {
        self.with_file(&format!("{HOME}/.claude/settings.json"), settings)
    }

    pub fn project_settings(self, settings: &Value) -> Result<Self> {
        self.with_file(&format!("{PROJECT}/.claude/settings.json"), settings)
    }

    /// Adds to the client's command line.
    pub fn arguments<'a>(mut self, arguments: impl IntoIterator<Item = &'a str>) -> Self {
        self.arguments
            .extend(arguments.into_iter().map(String::from));
        self
    }

    /// Gives the user a stand-in server for each MCP tool among `calls`.
    pub fn serving<'a>(mut self, calls: impl IntoIterator<Item = &'a Call>) -> Self {
        for (server, tool) in calls.into_iter().filter_map(Call::mcp) {
            self.servers
                .entry(server.into())
                .or_default()
                .insert(tool.into());
        }
        self
    }

    /// Creates the directories of the project that a `cd` among `calls` names, since the client
    /// decides differently when one is missing.
    pub fn create_directories<'a>(self, calls: impl IntoIterator<Item = &'a Call>) -> Result<Self> {
        let place = Place::new(PROJECT, HOME);
        let commands = calls.into_iter().filter(|call| call.tool == "Bash");
        for words in commands.filter_map(|call| shlex::split(call.subject()?)) {
            for [_, target] in words.array_windows().filter(|[program, _]| program == "cd") {
                let path = place.locate(target.trim_end_matches(';'));
                if Path::new(&path).starts_with(PROJECT) {
                    std::fs::create_dir_all(self.sandbox.outside(&path))?;
                }
            }
        }
        Ok(self)
    }

    /// Starts the client, in a project that its user trusts. One that will not start is a refusal.
    pub fn start(self) -> Result<Client> {
        let servers = self
            .servers
            .keys()
            .map(|name| (name.clone(), stand_in_server(name)));
        let state = json!({
            "projects": {PROJECT: {"hasTrustDialogAccepted": true}},
            "mcpServers": Value::Object(servers.collect()),
        });
        let setup = self.with_file(&format!("{HOME}/.claude.json"), &state)?;
        let mock = mock::Mock::new(setup.servers);
        let command = COMMAND
            .into_iter()
            .chain(setup.arguments.iter().map(String::as_str));
        let process = setup.sandbox.spawn(command, ENVIRONMENT, mock.router())?;
        Client::greet(process, mock, setup.sandbox)
    }

    fn with_file(self, path: &str, json: &Value) -> Result<Self> {
        self.sandbox.write(path, json.to_string())?;
        Ok(self)
    }
}

/// The entry in `mcpServers` that leads to a stand-in.
pub fn stand_in_server(name: &str) -> Value {
    json!({"type": "http", "url": format!("{API}/mcp/{name}")})
}

/// With the prompt tool on standard input, "would ask" is a message and not an error's wording.
const COMMAND: [&str; 6] = [
    PROGRAM,
    "--print",
    "--verbose",
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--permission-prompt-tool=stdio",
];

const ENVIRONMENT: &[(&str, &str)] = &[
    ("ANTHROPIC_API_KEY", "dummy"),
    ("ANTHROPIC_BASE_URL", API),
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    ("CLAUDE_CODE_MAX_RETRIES", "0"),
    // One call leaves nothing running, and no `cd`, behind for the next.
    ("CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR", "1"),
    ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
    ("BASH_DEFAULT_TIMEOUT_MS", "2000"),
];
