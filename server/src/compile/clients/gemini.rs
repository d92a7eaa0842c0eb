//! Gemini CLI's files in a policy folder.

use policyseal_shared::clients::gemini::{DEFAULTS, Gemini, INSTRUCTIONS, SETTINGS};

use super::outline::{Outline, Sense};
use super::{Edit, List, Role};

pub const FILES: Outline = Outline {
    client: &Gemini,
    files: &[
        (SETTINGS, Role::Document),
        (DEFAULTS, Role::Document),
        ("policies/*.toml", Role::Document),
        (INSTRUCTIONS, Role::Instructions),
    ],
    mistakes: &[(
        "policies/",
        "Rule files lie directly in policies/, with names that end in .toml. The client skips any other in silence.",
    )],
    list,
    sense,
};

fn list(keys: &[&str]) -> List {
    match keys {
        ["mcpServers", _] => List::Replaced,
        ["rule" | "safety_checker" | "policyPaths" | "adminPolicyPaths"]
        | ["hooks", _]
        | ["context", "includeDirectories"]
        | [.., "customIgnoreFilePaths" | "excludedEnvVars"] => List::Other,
        _ if forbids(keys) => List::Other,
        _ => List::Overridden,
    }
}

fn forbids(keys: &[&str]) -> bool {
    matches!(
        keys,
        ["tools", "exclude" | "confirmationRequired"]
            | ["mcp", "excluded"]
            | ["extensions" | "skills", "disabled"]
            | ["security", "environmentVariableRedaction", "blocked"]
    )
}

fn sense(edit: &Edit<'_>) -> Sense {
    let decision = || edit.before.or(edit.after)?.get("decision")?.as_str();
    match edit.keys {
        ["rule"] if decision() == Some("allow") => Sense::Permits,
        ["rule" | "safety_checker" | "adminPolicyPaths" | "policyPaths"]
        | ["hooks", _]
        | [.., "customIgnoreFilePaths" | "excludedEnvVars"] => Sense::Forbids,
        keys if forbids(keys) => Sense::Forbids,
        ["mcp", "allowed"]
        | ["tools", "core"]
        | ["security", "allowedExtensions"]
        | ["agents", "browser", "allowedDomains"] => Sense::Allowlist,
        ["tools", "allowed" | "sandboxAllowedPaths"]
        | ["hooksConfig", "disabled"]
        | ["security", "environmentVariableRedaction", "allowed"]
        | ["mcpServers", _] => Sense::Permits,
        [
            "security",
            "blockGitExtensions" | "disableAlwaysAllow" | "disableYoloMode" | "enableConseca"
            | "toolSandboxing",
        ]
        | ["advanced", "ignoreLocalEnv"]
        | [
            "agents",
            "browser",
            "blockFileUploads" | "confirmSensitiveActions",
        ]
        | [
            "context",
            "fileFiltering",
            "respectGeminiIgnore" | "respectGitIgnore",
        ]
        | ["general", "sessionRetention", "enabled"]
        | ["security", _, "enabled"]
        | ["hooksConfig" | "telemetry", "enabled"] => Sense::Lock(true),
        ["tools", "sandboxNetworkAccess"]
        | [
            "security",
            "autoAddToPolicyByDefault" | "enablePermanentToolApproval",
        ] => match edit.after == Some(&true.into()) {
            true => Sense::Permits,
            false => Sense::Lock(false),
        },
        ["skills", "enabled"]
        | ["privacy", "usageStatisticsEnabled"]
        | ["telemetry", "logPrompts"] => Sense::Lock(false),
        ["general", "sessionRetention", _]
        | ["telemetry", "otlpEndpoint" | "target"]
        | ["tools", "sandbox"]
        | ["general", "defaultApprovalMode"]
        | ["security", "auth", "enforcedType"] => Sense::Pin,
        _ => Sense::Neutral,
    }
}
