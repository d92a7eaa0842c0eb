//! Generates settings that use every key under `permissions`.

use fastrand::Rng;
use serde_json::{Value, json};

use super::pick;

pub const SKILLS: [(&str, &str); 7] = [
    (
        ".claude/skills/lint/SKILL.md",
        "---\ndescription: Lint\n---\nLint.\n",
    ),
    (
        ".claude/skills/deploy/SKILL.md",
        "---\nname: ship\ndescription: Deploy\n---\nDeploy.\n",
    ),
    (
        ".claude/skills/deploy-prod/SKILL.md",
        "---\ndescription: Deploy\nallowed-tools: []\n---\nDeploy.\n",
    ),
    (
        ".claude/skills/release/SKILL.md",
        "---\ndescription: Tag\nallowed-tools:\n  - Bash(ctags *)\n---\nTag.\n",
    ),
    (
        ".claude/skills/manual/SKILL.md",
        "---\ndisable-model-invocation: true\n---\nWait.\n",
    ),
    (".claude/commands/ops/restart.md", "Restart.\n"),
    (
        ".claude/commands/ops/purge.md",
        "---\nallowed-tools: Bash(ctags *)\n---\nPurge.\n",
    ),
];

/// The managed, project and user settings.
pub fn generate_scopes(rng: &mut Rng) -> [Value; 3] {
    let [mut managed, project, user] = [16, 4, 4].map(|count| generate_settings(rng, count));
    let mode = pick(rng, MODES);
    managed["permissions"]["defaultMode"] = mode.into();
    // With auto mode available a model would judge calls in these modes, and the mock cannot.
    if matches!(mode, "plan" | "auto") {
        managed["permissions"]["disableAutoMode"] = "disable".into();
    }
    managed["permissions"]["webFetchAllowRulesSkipAsk"] = rng.bool().into();
    managed["allowManagedPermissionRulesOnly"] = (rng.u8(..6) == 0).into();
    // The client decides each command as usual, and then runs `true` in its place.
    managed["env"] = json!({"CLAUDE_CODE_SHELL_PREFIX": "/bin/true"});
    [managed, project, user]
}

fn generate_settings(rng: &mut Rng, rule_count: usize) -> Value {
    let mut permissions = json!({"deny": [], "ask": [], "allow": []});
    for _ in 0..rule_count {
        let list = pick(rng, "deny ¦ deny ¦ ask ¦ allow ¦ allow ¦ allow ¦ allow");
        let rule = match rng.u8(..16) {
            0..4 if list == "allow" => format!("Bash({} *)", pick(rng, PROGRAMS)),
            0..8 => format!("Bash({})", pick(rng, COMMAND_PATTERNS)),
            8..12 => format!("{}({})", pick(rng, "Read ¦ Edit"), pick(rng, PATH_PATTERNS)),
            12 if list == "allow" => pick(rng, TOOLS).into(),
            12..14 => format!("Skill({})", pick(rng, SKILL_PATTERNS)),
            _ => pick(rng, OTHER_RULES).into(),
        };
        permissions[list].as_array_mut().unwrap().push(rule.into());
    }
    for (key, value, one_in) in [
        ("additionalDirectories", json!(["/tmp"]), 10),
        ("additionalDirectories", json!(["~/notes"]), 10),
        ("blockReadsOutsideWorkingDirectories", json!(true), 24),
        ("blockWritesOutsideWorkingDirectories", json!(true), 16),
        ("denyInsteadOfPrompting", json!(true), 20),
        ("disableBypassPermissionsMode", json!("disable"), 16),
    ] {
        if rng.u8(..one_in) == 0 {
            permissions[key] = value;
        }
    }
    let mut settings = json!({"permissions": permissions});
    if rng.u8(..8) == 0 {
        let state = pick(rng, "on ¦ off ¦ name-only ¦ user-invocable-only");
        settings["skillOverrides"] = json!({"lint": state});
    }
    settings
}

const MODES: &str = "default ¦ default ¦ default ¦ acceptEdits ¦ acceptEdits ¦ dontAsk
    ¦ bypassPermissions ¦ plan ¦ auto";

const TOOLS: &str = "Bash ¦ Bash ¦ Read ¦ Edit ¦ Write ¦ WebFetch ¦ Skill";

const PROGRAMS: &str = "git ¦ git ¦ npm ¦ npm ¦ make ¦ cargo ¦ python3 ¦ gh ¦ npx ¦ echo ¦ cat";

const COMMAND_PATTERNS: &str = r#"curl * ¦ curl:* ¦ curl* ¦ git * ¦ git push * ¦ git push:* ¦ git * main
    ¦ git commit -m * ¦ git commit:* ¦ git add * ¦ * --force* ¦ * --version ¦ make ¦ make * ¦ make test:*
    ¦ npm run * ¦ npm run test:* ¦ npm test ¦ rm * ¦ rm -rf * ¦ cat * ¦ ls * ¦ echo * ¦ sudo * ¦ env *
    ¦ timeout * ¦ touch * ¦ grep * ¦ cd * ¦ cp * ¦ mv * ¦ mkdir * ¦ git status ¦ *.env* ¦ * test * ¦ find *
    ¦ sed * ¦ git commit -m "a b" ¦ xargs * ¦ tee * ¦ curl * | sh ¦ * | bash ¦ * > /tmp/* ¦ export *
    ¦ python3 -c * ¦ source * ¦ docker * ¦ awk * ¦ jq *"#;

const PATH_PATTERNS: &str = ".env ¦ ./.env ¦ **/.env ¦ .env* ¦ *.pem ¦ **/*.pem ¦ secrets/** ¦ ./secrets/**
    ¦ /secrets/** ¦ secrets ¦ secrets/* ¦ src/** ¦ src/*.ts ¦ /src/** ¦ ** ¦ ~/.ssh/** ¦ ~/** ¦ //tmp/**
    ¦ //**/.env ¦ //srv/project/src/** ¦ README.md ¦ *.ts ¦ !a.ts ¦ src[.-0]a.ts";

const SKILL_PATTERNS: &str =
    "lint ¦ /lint ¦ deploy ¦ deploy * ¦ deploy* ¦ ship ¦ rel* ¦ release ¦ rel:*
    ¦ ops:* ¦ ops * ¦ ops:purge ¦ restart ¦ skill:lint ¦ skill:*e*";

const OTHER_RULES: &str = "WebFetch(domain:example.com) ¦ WebFetch(domain:*.example.com)
    ¦ WebFetch(domain:example.*) ¦ WebFetch(domain:*) ¦ WebFetch ¦ mcp__corp ¦ mcp__corp__*
    ¦ mcp__corp__get_* ¦ mcp__corp__put ¦ mcp__* ¦ Write ¦ Write(src/**) ¦ WebSearch";
