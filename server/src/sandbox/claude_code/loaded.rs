//! Asks the real Claude Code which managed settings it loaded. No model or credential is involved.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use policyseal_shared::clients::claude_code::{MCP_SERVERS, SETTINGS};
use policyseal_shared::refuse;
use serde_json::{Value, json};

use super::{PROGRAM, Setup};
use crate::sandbox::{Process, open_to};

const COMMAND: [&str; 5] = [
    PROGRAM,
    "--print",
    "--verbose",
    "--input-format=stream-json",
    "--output-format=stream-json",
];
const REQUESTS: [&str; 2] = ["get_settings", "mcp_status"];

#[derive(Debug)]
pub enum Startup {
    Loaded(Loaded),
    /// The client exited, with this message.
    Refused(String),
}

#[derive(Debug)]
pub struct Loaded {
    /// The managed settings, after the client has validated and normalised them.
    pub settings: Value,
    pub server_names: BTreeSet<String>,
    /// What the client printed about invalid entries, each with the dotted path that it names.
    pub notices: Vec<(String, String)>,
}

/// Starts `claude` with only these two files in its managed directory. `policyseal` is the relay.
pub fn load_policy(
    policyseal: &Path,
    claude: &Path,
    settings: &Value,
    servers: Option<&Value>,
) -> Result<Startup> {
    let directory = tempfile::tempdir().context("cannot create a temporary directory")?;
    // The parent keeps other local users out, while the sandbox's user must read the child.
    open_to(&directory, 0o700)?;
    let managed = directory.path().join("managed");
    fs::create_dir(&managed)?;
    open_to(&managed, 0o755)?;
    for (name, document) in [(SETTINGS, Some(settings)), (MCP_SERVERS, servers)] {
        if let Some(document) = document {
            fs::write(managed.join(name), document.to_string())?;
            open_to(managed.join(name), 0o644)?;
        }
    }
    let setup = Setup::new(policyseal, claude, &managed)?;
    let environment = [("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")];
    let mut process = setup
        .sandbox
        .spawn(COMMAND, &environment, axum::Router::new())?;
    let (responses, other_output) = send_requests(&mut process)?;
    let stderr = process.stop();
    let [Some(settings), Some(servers)] = REQUESTS.map(|request| responses.get(request)) else {
        return Ok(Startup::Refused(
            format!("{stderr}\n{other_output}").trim().into(),
        ));
    };
    let list_items =
        |response: &Value, pointer| response.pointer(pointer).and_then(Value::as_array).cloned();
    let Some(sources) = list_items(settings, "/response/sources") else {
        refuse!(
            "{} does not answer `get_settings` ({settings}); pass a newer Claude Code to --client",
            claude.display()
        );
    };
    let policy = sources.iter().find(|source| {
        source
            .get("source")
            .is_some_and(|it| it == "policySettings")
    });
    let servers = list_items(servers, "/response/mcpServers").unwrap_or_default();
    let server_names = servers
        .iter()
        .filter_map(|server| Some(server.get("name")?.as_str()?.into()));
    Ok(Startup::Loaded(Loaded {
        settings: policy
            .and_then(|source| source.get("settings"))
            .cloned()
            .unwrap_or_else(|| json!({})),
        server_names: server_names.collect(),
        notices: stderr.lines().filter_map(parse_notice).collect(),
    }))
}

/// Returns the responses by request, and any error that the client wrote to standard output.
fn send_requests(process: &mut Process) -> Result<(HashMap<String, Value>, String)> {
    for subtype in REQUESTS {
        let request = json!({"type": "control_request", "request_id": subtype, "request": {"subtype": subtype}});
        process.send(&request.to_string());
    }
    let (mut responses, mut errors) = (HashMap::new(), String::new());
    while responses.len() < REQUESTS.len()
        && let Some(line) = process.line()?
    {
        let message: Value =
            serde_json::from_str(&line).unwrap_or_else(|_| json!({"errors": [line]}));
        let get_text = |pointer| message.pointer(pointer).and_then(Value::as_str);
        if let Some((id, response)) = get_text("/response/request_id").zip(message.get("response"))
        {
            responses.insert(id.to_owned(), response.clone());
        }
        if errors.is_empty() {
            errors.extend(get_text("/errors/0"));
        }
    }
    Ok((responses, errors))
}

/// Parses `/etc/claude-code/managed-settings.json (PATH): TEXT`.
fn parse_notice(line: &str) -> Option<(String, String)> {
    let (path, text) = line.split_once(".json (")?.1.split_once("): ")?;
    Some((path.replace('[', ".").replace(']', ""), text.into()))
}
