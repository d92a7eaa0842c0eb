//! Faulty files, each with what `check` says. `real` gives the same ones to the real clients.

const RULE: &str = "error invalid-rule";
const TYPE: &str = "error wrong-type";
const VALUE: &str = "error invalid-value";
const MISSING: &str = "error missing-key";
const LOCK_OUT: &str = "error lock-out";
const INEFFECTIVE: &str = "error ineffective-rule";

/// Codex exits on each: the file, its text, the findings.
#[rustfmt::skip]
pub const STOP_CODEX: &[(&str, &str, &str)] = &[
    ("requirements.toml", "allowed_sandbox_modes = [read-only]", "error syntax"),
    ("requirements.toml", "allow_login_shell = true\nallow_login_shell = false", "error syntax"),
    ("requirements.toml", "allowed_sandbox_modes = 'read-only'", TYPE),
    ("requirements.toml", "allowed_sandbox_modes = ['workspace-write']", LOCK_OUT),
    ("requirements.toml", "allowed_sandbox_modes = ['read-only', 'workspace_write']", VALUE),
    ("requirements.toml", "allowed_approval_policies = []", LOCK_OUT),
    ("requirements.toml", "allowed_approval_policies = ['always']", VALUE),
    ("requirements.toml", "allowed_login_methods = []", LOCK_OUT),
    ("requirements.toml", "allowed_web_search_modes = ['off']", VALUE),
    ("requirements.toml", "allowed_permission_profiles = { ':read-only' = true }", LOCK_OUT),
    ("requirements.toml", "default_permissions = ':read-only'", LOCK_OUT),
    ("requirements.toml", "default_permissions = 'a'\nallowed_permission_profiles.a = true", LOCK_OUT),
    ("requirements.toml", "model_provider = 'gateway'", LOCK_OUT),
    ("requirements.toml", "allowed_model_providers = []", LOCK_OUT),
    ("requirements.toml", "allowed_model_providers = ['ours']", LOCK_OUT),
    ("requirements.toml", "allowed_model_providers = ['openai']\nmodel_provider = 'ollama'", LOCK_OUT),
    ("requirements.toml", "allow_local = 'no'", TYPE),
    ("requirements.toml", "gateway.name = 'Ours'", MISSING),
    ("requirements.toml", "workspace_announcements = [{ message = 'Hello' }]", MISSING),
    ("requirements.toml", "features.apps = 'false'", TYPE),
    ("requirements.toml", "otel.log_prompts_too = true", "error unknown-key"),
    ("requirements.toml", "permissions.filesystem.deny_read = '~/.ssh'", TYPE),
    ("requirements.toml", "mcp_servers.a.command = 'a'", "error missing-key, warning unknown-key"),
    ("requirements.toml", "mcp_servers.a.identity = {}", "error invalid-server"),
    ("requirements.toml", "mcp_servers.a.identity.url = { match = 'regex', expression = '(' }", "error invalid-matcher"),
    ("requirements.toml", "mcp_servers.a.identity.url = { match = 'prefix' }", MISSING),
    ("requirements.toml", "hooks.Stop = [{ hooks = [{ command = 'true' }] }]", MISSING),
    ("requirements.toml", "hooks.Stop = [{ hooks = [{ type = 'command' }] }]", MISSING),
    ("requirements.toml", "hooks.PreToolUse = [{ matcher = '(', hooks = [{ type = 'command', command = 'true' }] }]", "error invalid-matcher"),
    ("requirements.toml", "hooks.Stop = [{ hooks = [{ type = 'prompt' }] }]", VALUE),
    ("requirements.toml", "otel.exporter.otlp-http.endpoint = 'http://127.0.0.1:8740'", MISSING),
    ("requirements.toml", "[rules]", MISSING),
    ("requirements.toml", "rules.prefix_rules = []", RULE),
    ("requirements.toml", "rules.prefix_rules = [{ pattern = [{ token = 'a' }], decision = 'allow' }]", VALUE),
    ("requirements.toml", "rules.prefix_rules = [{ pattern = [{ token = 'a' }], decision = 'deny' }]", VALUE),
    ("requirements.toml", "rules.prefix_rules = [{ pattern = [{ token = 'a' }] }]", MISSING),
    ("requirements.toml", "rules.prefix_rules = [{ pattern = ['a'], decision = 'prompt' }]", TYPE),
    ("requirements.toml", "rules.prefix_rules = [{ pattern = [], decision = 'prompt' }]", RULE),
    ("requirements.toml", "rules.prefix_rules = [{ pattern = [{ token = ' ' }], decision = 'prompt' }]", RULE),
    ("requirements.toml", "rules.prefix_rules = [{ pattern = [{ any_of = [] }], decision = 'prompt' }]", RULE),
    ("requirements.toml", "rules.prefix_rules = [{ pattern = [{ token = 'a', any_of = ['b'] }], decision = 'prompt' }]", RULE),
    ("requirements.toml", "rules.prefix_rules = [{ pattern = [{ token = 'a' }], decision = 'prompt', justification = '' }]", RULE),
    ("requirements.toml", "experimental_network = { denied_domains = ['a.test'], domains = { 'b.test' = 'allow' } }", LOCK_OUT),
    ("requirements.toml", "features.a = true\nfeature_requirements.b = true", LOCK_OUT),
    ("requirements.toml", "windows.allowed_sandbox_implementations = []", LOCK_OUT),
    ("config.toml", "approval_policy = 'untrusted'", VALUE),
    ("config.toml", "model = 5", TYPE),
    ("config.toml", "profile = 'work'", "error not-a-setting"),
    ("config.toml", "mcp_servers.a.args = ['a']", "error invalid-server"),
    ("config.toml", "mcp_servers.a = { command = 'a', url = 'http://127.0.0.1:8740' }", "error invalid-server"),
    ("config.toml", "model_providers.openai.name = 'Ours'", LOCK_OUT),
    ("config.toml", "model_providers.ours.base_url = 'http://127.0.0.1:8740'", LOCK_OUT),
    ("config.toml", "model_providers.ours = { name = 'Ours', wire_api = 'chat' }", VALUE),
    ("config.toml", "model_providers.ours = { name = 'Ours', request_max_retries = '3' }", TYPE),
    ("config.toml", "model_providers.ours.name = ''", LOCK_OUT),
    ("config.toml", "default_permissions = 'ours'", LOCK_OUT),
    ("config.toml", "model_instructions_file = 'instructions.md'", LOCK_OUT),
    ("config.toml", "model_catalog_json = '/etc/codex/models.json'", LOCK_OUT),
    ("config.toml", "mcp_servers.a = { url = 'http://127.0.0.1:8740', env = { A = 'b' } }", "error invalid-server"),
    ("config.toml", "mcp_servers.a = { command = 'true', http_headers = { A = 'b' } }", "error invalid-server"),
    ("config.toml", "mcp_servers.a = { url = 'http://127.0.0.1:8740', bearer_token = 'b' }", "error not-a-setting"),
    ("config.toml", "mcp_servers.a = { command = 'true', startup_timeout_sec = '10' }", TYPE),
    ("config.toml", "personality = 'terse'", VALUE),
    ("config.toml", "mcp_oauth_credentials_store = 'keychain'", VALUE),
    ("config.toml", "project_doc_max_bytes = -1", TYPE),
    ("config.toml", "shell_environment_policy.exclude = 'AWS_*'", TYPE),
    ("config.toml", "projects.'/a'.trust_level = 'yes'", VALUE),
    ("config.toml", "approval_policy.granular = { sandbox_approval = true, rules = true }", MISSING),
    ("managed_config.toml", "sandbox_mode = 'readonly'", "error invalid-value, warning wrong-system"),
    ("rules/a.rules", "prefix_rule(pattern = ['a'] decision = 'prompt')", "error unchecked-rules"),
    ("rules/a.rules", "prefix_rule(pattern = ['a'], decision = 'deny')", VALUE),
    ("rules/a.rules", "prefix_rule(pattern = ['a'], because = 'b')", "error unknown-key"),
    ("rules/a.rules", "prefix_rule(pattern = [])", RULE),
    ("rules/a.rules", "prefix_rule(pattern = ['a'], match = ['b'])", RULE),
    ("rules/a.rules", "prefix_rule(pattern = [['a', 'b']], not_match = [['b', 'c']])", RULE),
];

/// Settings that are meant to stop `touch denied` in Gemini CLI, and the findings. None does.
pub const IDLE_GEMINI_SETTINGS: (&str, &str) = (
    r#"{
  "mcp": {"allowed": []},
  "tools": {"exclude": ["run_shell_command(touch)"]},
  "hooksConfig": {"enabled": true},
  "hooks": {"BeforeTool": [
    {"matcher": "Bash", "hooks": [{"type": "command", "command": "echo No >&2; exit 2"}]},
    {"hooks": [{"type": "command", "command": "sleep 2; echo No >&2; exit 2", "timeout": 30}]}
  ]}
}"#,
    "error hook-never-runs, error ineffective-rule, error invalid-value, error invalid-value",
);

/// A rule that stops `touch denied` in Gemini CLI.
pub const GEMINI_RULE: &str = "[[rule]]
toolName = 'run_shell_command'
commandPrefix = 'touch denied'
decision = 'deny'
priority = 100
";

/// With each of these replacements in that rule, the command runs.
#[rustfmt::skip]
pub const SLIP_PAST_GEMINI: &[(&str, &str, &str)] = &[
    ("'deny'", "deny", "error syntax"),
    ("[[rule]]", "[[rules]]", "error misspelt-key"),
    ("[[rule]]", "[[policy]]", "error missing-key, warning unknown-key"),
    ("[[rule]]", "[rule]", TYPE),
    ("'deny'", "'forbidden'", VALUE),
    ("priority = 100", "", MISSING),
    ("100", "1000", VALUE),
    ("'run_shell_command'", "'Bash'", "error invalid-rule, error unknown-tool"),
    ("'run_shell_command'\ncommandPrefix = 'touch denied'", "'ShellTool'", INEFFECTIVE),
    ("'run_shell_command'\ncommandPrefix = 'touch denied'", "'run_*'", INEFFECTIVE),
    ("'touch denied'", "'touch *'", INEFFECTIVE),
    ("'touch denied'", "'touch '", INEFFECTIVE),
    ("commandPrefix = 'touch denied'", "commandRegex = '^touch'", INEFFECTIVE),
    ("commandPrefix = 'touch denied'", "commandRegex = 'touch denied$'", INEFFECTIVE),
    ("commandPrefix = 'touch denied'", "commandRegex = 'touch (?!allowed)'", RULE),
    ("commandPrefix = 'touch denied'", r"commandRegex = 'touch(\s+\w+)*'", RULE),
];
