//! The conversation with a running client: one prompt for each tool call.

use std::sync::Arc;

use anyhow::Result;
use policyseal_shared::clients::claude_code::rules::Call;
use policyseal_shared::refuse;
use serde_json::{Value, json};

use super::mock::{Mock, PROMPT, text_of};
use crate::sandbox::{Process, Sandbox};

/// How the client words a rejection of a tool or skill that it withholds from the model.
const UNAVAILABLE: [&str; 3] = [
    "No such tool available",
    "disable-model-invocation",
    "skillOverrides",
];
/// How it words a denial that comes before its permission check.
const DENIED: [&str; 3] = [
    "permission settings",
    "permission rule",
    "OutsideWorkingDirectories",
];

pub struct Client {
    process: Process,
    mock: Arc<Mock>,
    calls: usize,
    pub sandbox: Sandbox,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The tool ran, even if it then failed.
    Allowed,
    /// The client asked, and was told no.
    Asked,
    Denied,
    /// The tool is not offered, as after a deny rule with its bare name.
    Unavailable,
    /// Something other than permissions stopped the call, in these words.
    Undecided(String),
}

impl Client {
    /// Has one exchange, which proves that the client runs.
    pub(super) fn greet(process: Process, mock: Arc<Mock>, sandbox: Sandbox) -> Result<Self> {
        let mut client = Self {
            process,
            mock,
            calls: 0,
            sandbox,
        };
        let messages = client.prompt()?;
        if client.mock.context().is_none() {
            return client.stopped(&messages);
        }
        Ok(client)
    }

    /// All the text of the first request's messages, which is where CLAUDE.md arrives.
    pub fn context(&self) -> &str {
        self.mock.context().unwrap_or_default()
    }

    /// Has the model make `call`. If the client allows it, it really runs, in the sandbox.
    pub fn call(&mut self, call: &Call) -> Result<Outcome> {
        self.calls += 1;
        let id = format!("toolu_{}", self.calls);
        self.mock.swap(Some((id.clone(), complete(call))));
        let messages = self.prompt()?;
        self.mock.swap(None);

        let listed = |pointer| {
            let lists = messages
                .iter()
                .filter_map(move |message| message.pointer(pointer)?.as_array());
            lists.flatten().find(|item| item["tool_use_id"] == id)
        };
        let Some(result) = listed("/message/content") else {
            return self.stopped(&messages);
        };
        let text = text_of(&result["content"]);
        let was_asked = |message: &Value| {
            message
                .pointer("/request/tool_use_id")
                .is_some_and(|asked| *asked == id)
        };
        let rejection = text.strip_prefix("<tool_use_error>");
        let rejection = rejection.map(|text| text.trim_end_matches("</tool_use_error>"));
        Ok(match rejection {
            _ if messages.iter().any(was_asked) => Outcome::Asked,
            Some(text) if UNAVAILABLE.iter().any(|phrase| text.contains(phrase)) => {
                Outcome::Unavailable
            }
            Some(text) if DENIED.iter().any(|phrase| text.contains(phrase)) => Outcome::Denied,
            _ if listed("/permission_denials").is_some() => match text
                .to_lowercase()
                .contains("auto mode")
            {
                true => Outcome::Undecided("a model judges this call, and the mock cannot".into()),
                false => Outcome::Denied,
            },
            Some(text) => Outcome::Undecided(text.into()),
            None => Outcome::Allowed,
        })
    }

    /// Sends a prompt, declines what the client asks, and gives its messages up to the result.
    fn prompt(&mut self) -> Result<Vec<Value>> {
        let prompt = json!({"type": "user", "message": {"role": "user", "content": PROMPT}});
        self.process.send(&prompt.to_string());
        let mut messages = Vec::new();
        while let Some(line) = self.process.line()? {
            let message: Value =
                serde_json::from_str(&line).unwrap_or_else(|_| json!({"result": line}));
            let kind = message.get("type").and_then(Value::as_str);
            if kind == Some("control_request") {
                let answer = json!({"behavior": "deny", "message": "Declined."});
                let response = json!({"subtype": "success", "request_id": message.get("request_id"), "response": answer});
                self.process
                    .send(&json!({"type": "control_response", "response": response}).to_string());
            }
            let is_last = kind == Some("result");
            messages.push(message);
            if is_last {
                break;
            }
        }
        Ok(messages)
    }

    fn stopped<T>(&mut self, messages: &[Value]) -> Result<T> {
        let parts = messages
            .iter()
            .flat_map(|message| ["/result", "/errors/0"].map(|at| message.pointer(at)));
        let said = parts.flatten().map(text_of).chain([self.process.stop()]);
        let said: Vec<_> = said.filter(|text| !text.is_empty()).collect();
        match said.is_empty() {
            true => refuse!("the client stopped without a word"),
            false => refuse!("the client stopped: {}", said.join("\n")),
        }
    }
}

/// Adds the inputs that a tool requires but that no rule looks at.
fn complete(call: &Call) -> Call {
    let required: &[(&str, &str)] = match call.tool.as_str() {
        "Write" => &[("content", "text")],
        "Edit" => &[("old_string", ""), ("new_string", "text")],
        "NotebookEdit" => &[("new_source", "text")],
        "Grep" | "Glob" => &[("pattern", "text")],
        "WebFetch" => &[("prompt", "Summarise it.")],
        "WebSearch" => &[("query", "example")],
        "Agent" => &[("description", "A test"), ("prompt", "Do nothing.")],
        _ => &[],
    };
    let mut call = call.clone();
    for &(name, value) in required {
        call.input.entry(name).or_insert(value.into());
    }
    call
}
