//! Checks of Claude Code's files, after its reference and what the client was seen to do.

mod commands;
mod env;
mod hooks;
mod keys;
mod locks;
mod logins;
mod markdown;
mod mcp;
mod plugins;
mod rule_lists;
mod rules;
mod sandbox;
mod shapes;
mod switches;
mod systems;
mod text;
mod versions;

use policyseal_shared::clients::claude_code::{ClaudeCode, MCP_SERVERS, SETTINGS, catalogue};

use super::{Policy, alternatives};
use crate::compile::{Bundle, Content, File, Finding};

pub fn file(file: &File, findings: &mut Vec<Finding>) {
    match &file.content {
        Content::Document(document) if file.path.relative() == MCP_SERVERS => {
            shapes::check(document, "mcp", findings);
        }
        Content::Document(settings) => {
            shapes::check(settings, catalogue::SETTINGS, findings);
            keys::check_aliases(settings, findings);
            env::check(settings, findings);
            mcp::check_filters(settings, findings);
        }
        Content::Text => markdown::check(file, findings),
        Content::Bytes(_) => {}
    }
}

pub fn bundle(bundle: &Bundle, base: Option<&Bundle>, findings: &mut Vec<Finding>) {
    let policy = Policy::new(bundle, base, &ClaudeCode, SETTINGS);
    rule_lists::check(&policy, findings);
    hooks::check_locks(&policy, findings);
    commands::check(&policy, findings);
    switches::check_switches(&policy, findings);
    env::check_total_size(&policy, findings);
    plugins::check_marketplaces(&policy, findings);
    locks::check(&policy, findings);
    logins::check(&policy, findings);
    versions::check(&policy, findings);
    systems::check(&policy, findings);
    sandbox::check(&policy, findings);
    mcp::check_servers(&policy, findings);
    markdown::check_instructions(&policy, findings);
}
