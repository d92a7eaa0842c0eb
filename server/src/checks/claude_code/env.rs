//! The `env` block, whose values the client turns into text and never expands.

use std::sync::LazyLock;

use policyseal_shared::clients::claude_code::catalogue::{self, CATALOGUE};
use policyseal_shared::clients::claude_code::merge::Value;
use regex::bytes::Regex;

use super::Policy;
use crate::checks::{pattern, spelling, values};
use crate::compile::{Finding, Json};

static EXPANSION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\$[{(][[:alpha:]_] | (?:^|[^[:alnum:]])\$(?:[[:alpha:]_]\w) | %[[:alpha:]_]\w{2,}% | `\w.*`",
    )
});

/// `{{name}}` in any template dialect, or `{name}` with a name that identifies a user or a device.
static TEMPLATE_VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(\{\{-?\ *(?:[[:alpha:]_$]|\.(?i:user|host))[\w.-]*\ *(?:\|[^{}]*)?\}\})
        | (?:^|[^$])(\{(?i:user|host|e?mail|device|serial)[\w.-]*\})",
    )
});

/// The client tests only whether these are non-empty.
const PRESENCE_VARIABLES: [&str; 4] = [
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_TMUX_TRUECOLOR",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_TELEMETRY",
];

/// macOS allows 1 MiB for the arguments and the environment of a process together.
const ENVIRONMENT_BYTES: usize = 1_000_000;

pub fn check(settings: &Json, findings: &mut Vec<Finding>) {
    let variables = settings.get("env").into_iter().flat_map(Json::members);
    for (name, value) in variables.filter(|(name, _)| !values::is_comment(name)) {
        let checks = [check_name, check_value, check_template, check_presence];
        let found = checks.into_iter().filter_map(|check| check(name, value));
        findings.extend(found.map(|finding| finding.at(format!("env.{name}"))));
    }
}

pub fn check_total_size(policy: &Policy, findings: &mut Vec<Finding>) {
    let Some(env) = policy.get("env") else {
        return;
    };
    let variables = env.members();
    let sizes = variables.map(|(name, value)| name.len() + value.as_str().map_or(0, str::len) + 2);
    let byte_count: usize = sizes.sum();
    if byte_count > ENVIRONMENT_BYTES {
        let message = format!(
            "`env` has {byte_count} bytes, and a process can start with about {ENVIRONMENT_BYTES}."
        );
        let finding = Finding::error("oversized-value", &env.origin.key(), message)
            .effect("The client cannot start any hook or command, so a hook blocks nothing.")
            .fix("Ship the data as a file in bin/, and put its path in the variable.");
        findings.push(finding.at("env"));
    }
}

/// A setting that takes a path is no more expanded than `env` is.
pub fn check_location(at: &str, path: &Json) -> Option<Finding> {
    let text = path
        .as_str()
        .filter(|text| EXPANSION.is_match(text.as_bytes()))?;
    let message = format!("`{at}` has {text}, and nothing expands the variable in it.");
    let finding = Finding::warning("unexpanded-variable", &path.origin, message)
        .effect("The client looks for a folder of that very name.");
    Some(
        finding
            .fix("Write `~/` for the home folder, or an absolute path.")
            .at(at),
    )
}

fn check_name(name: &str, value: &Json) -> Option<Finding> {
    let key = value.origin.key();
    let is_near = |known: &&String| {
        let is_slip = known.len() > 14 && name.len() < 64 && strsim::osa_distance(known, name) == 1;
        is_slip
            || known.eq_ignore_ascii_case(name)
            || known.strip_prefix("CLAUDE_CODE_") == Some(name)
    };
    let is_setting = |(path, _): &(String, _)| path.rsplit('.').next() == Some(name);
    Some(if CATALOGUE.env.known.iter().any(|known| known == name) {
        return None;
    } else if name.is_empty() || name.contains(|c: char| c == '=' || c.is_whitespace()) {
        Finding::error(
            "invalid-value",
            &key,
            format!("\"{name}\" cannot name a variable in `env`."),
        )
        .effect("No program will find it.")
        .fix("Use letters, digits and `_`.")
    } else if CATALOGUE.env.ignored.iter().any(|ignored| ignored == name) {
        Finding::warning(
            "not-a-setting",
            &key,
            format!("`{name}` cannot be set in `env`."),
        )
        .effect("The client ignores it here.")
        .fix("Remove it.")
    } else if name.starts_with(char::is_lowercase)
        && name.contains(char::is_uppercase)
        && catalogue::settings().iter().any(is_setting)
    {
        Finding::error(
            "misplaced-key",
            &key,
            format!("`{name}` is a setting, not a variable."),
        )
        .effect("In `env` it has no effect on the client.")
        .fix("Move it out of `env`.")
    } else {
        let meant = CATALOGUE.env.known.iter().find(is_near)?;
        let message = format!("`{name}` is not a variable that the client reads; `{meant}` is.");
        Finding::warning("misspelt-variable", &key, message)
            .effect("It is set, and the client takes no notice.")
            .fix(format!("Write `{meant}`."))
    })
}

fn check_template(name: &str, value: &Json) -> Option<Finding> {
    let text = value.as_str().filter(|text| text.contains('{'))?;
    let matches = TEMPLATE_VARIABLE.captures_iter(text.as_bytes());
    let mut variables =
        matches.filter_map(|captures| text.get(captures.iter().skip(1).flatten().next()?.range()));
    // A misspelt `{{managed_dir}}` has a finding of its own.
    let variable = variables.find(|it| !spelling::fold(it).starts_with("manageddir"))?;
    let message = format!(
        "`env.{name}` contains {variable}, and policyseal expands only {{{{managed_dir}}}}."
    );
    let finding = Finding::error("placeholder", &value.origin, message)
        .effect("Every device gets the text as it is written.");
    Some(finding.fix("Write the final value, in a layer for each group if they differ."))
}

fn check_presence(name: &str, value: &Json) -> Option<Finding> {
    if !PRESENCE_VARIABLES.contains(&name) {
        return None;
    }
    let written = value.to_json().to_string();
    let text = written.trim_matches('"').trim().to_ascii_lowercase();
    matches!(&*text, "0" | "false" | "no" | "off").then(|| {
        let message = format!("`env.{name}` is {written}, and any non-empty value turns it on.");
        Finding::warning("ignored-value", &value.origin, message)
            .effect("The client behaves as it does for \"1\".")
            .fix("Write \"\" to turn it off for everyone, or remove it to let users choose.")
    })
}

fn check_value(name: &str, value: &Json) -> Option<Finding> {
    match &value.value {
        Value::Bool(_) | Value::Number(_) => None,
        Value::String(text) => (text.contains(['$', '%', '`'])
            && EXPANSION.is_match(text.as_bytes()))
        .then(|| {
            let message =
                format!("`env.{name}` refers to a variable or a command, and nothing expands it.");
            Finding::warning("unexpanded-variable", &value.origin, message)
                .effect("The value is set letter for letter, in place of the user's own.")
                .fix("Write the final value, in a layer for each system if they differ.")
        }),
        _ => Some(
            Finding::error(
                "wrong-type",
                &value.origin,
                format!("`env.{name}` takes a string."),
            )
            .effect("The client sets it to text such as \"null\" or \"[object Object]\".")
            .fix("Write a string; \"\" cancels the user's value."),
        ),
    }
}
