//! Other sources that undo a signed restriction while every signed value holds.

use policyseal_shared::Os;
use policyseal_tests::{Device, Organisation};
use serde_json::{Value, json};

use crate::drop_ins::VENDOR;
use crate::{enrolled, judged, publishing};

const LEAVE_ALONE: (&str, &str) = (
    "policyseal.toml",
    "leave-alone = ['managed-settings.d/10-vendor.json']",
);
const INSTRUCTIONS: (&str, &str) = ("CLAUDE.md", "Be careful.\n");

#[track_caller]
fn assert_drop_in_verdict(device: &Device, drop_in: &Value, verdict: &str, codes: &[&str]) {
    device.root.write(VENDOR, drop_in.to_string());
    eprintln!("{drop_in}");
    judged(device, verdict, codes);
}

#[test]
fn a_drop_in_that_activates_a_switch_for_something_shipped_shadows() {
    let hook = json!({"type": "command", "command": "exit 2"});
    let settings = json!({"hooks": {"PreToolUse": [{"hooks": [hook]}]}});
    let device = publishing(&settings, &[LEAVE_ALONE, INSTRUCTIONS]).device();
    for env in [
        json!({"CLAUDE_CODE_SHELL_PREFIX": "/bin/true"}),
        json!({"CLAUDE_CODE_DISABLE_CLAUDE_MDS": 1}),
        json!({"CLAUDE_CODE_SIMPLE": "TRUE"}),
        json!({"CLAUDE_CODE_SAFE_MODE": true}),
        json!({"SHELLOPTS": "errexit:noexec"}),
    ] {
        assert_drop_in_verdict(
            &device,
            &json!({"env": env}),
            "shadowed",
            &["drop-in-override"],
        );
    }
    let harmless = json!({"CLAUDE_CODE_SIMPLE": "0", "CLAUDE_CODE_DISABLE_POLICY_SKILLS": "1"});
    assert_drop_in_verdict(&device, &json!({"env": harmless}), "compliant", &[]);
}

#[test]
fn a_switch_shadows_a_release_that_has_no_settings() {
    let organisation = Organisation::with(&[INSTRUCTIONS]);
    let switch = json!({"env": {"CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1"}});
    let device = organisation.device();
    assert_drop_in_verdict(&device, &switch, "shadowed", &["drop-in-override"]);
    let unrelated = json!({"permissions": {"allow": ["Bash"]}, "env": {"BASH_ENV": "/opt/a"}});
    assert_drop_in_verdict(&device, &unrelated, "compliant", &[]);

    let device = enrolled(&organisation, Os::Windows);
    device
        .root
        .write(crate::stronger_sources::HKLM, switch.to_string());
    judged(&device, "shadowed", &["stronger-source"]);
}

#[test]
fn a_drop_in_that_reopens_a_path_hidden_from_the_sandbox_shadows() {
    let settings = json!({
        "permissions": {"deny": ["Read(~/.kube/**)"]},
        "sandbox": {"enabled": true, "filesystem": {"denyRead": ["~/secrets"]}},
    });
    let device = publishing(&settings, &[LEAVE_ALONE]).device();
    for (path, verdict, code) in [
        ("~/secrets", "shadowed", "drop-in-override"),
        ("/home/dev/secrets/key/", "shadowed", "drop-in-override"),
        ("~/.kube/config", "shadowed", "drop-in-override"),
        ("~/", "compliant", "loosened"),
        ("/opt/vendor", "compliant", "loosened"),
    ] {
        let drop_in = json!({"sandbox": {"filesystem": {"allowRead": [path]}}});
        assert_drop_in_verdict(&device, &drop_in, verdict, &[code]);
    }
}

#[test]
fn a_drop_in_that_widens_a_signed_boundary_shadows() {
    let settings = json!({
        "permissions": {"blockReadsOutsideWorkingDirectories": true},
        "sandbox": {"enabled": true, "network": {"allowManagedDomainsOnly": true, "allowedDomains": ["example.com"]}},
    });
    let device = publishing(&settings, &[LEAVE_ALONE]).device();
    for permissions in [
        json!({"additionalDirectories": ["/"]}),
        json!({"allow": ["WebFetch(domain:example.org)"]}),
    ] {
        let drop_in = json!({"permissions": permissions});
        assert_drop_in_verdict(&device, &drop_in, "shadowed", &["drop-in-override"]);
    }
}

#[test]
fn an_unsigned_managed_server_outside_the_signed_allowlist_shadows() {
    let settings = json!({
        "allowManagedMcpServersOnly": true,
        "allowedMcpServers": [{"serverUrl": "https://mcp.example.com/*"}],
    });
    let organisation = publishing(&settings, &[LEAVE_ALONE]);
    for (url, verdict, drop_in_code, file_codes) in [
        (
            "https://mcp.example.com/a",
            "compliant",
            "loosened",
            &[][..],
        ),
        (
            "https://example.org/a",
            "shadowed",
            "drop-in-override",
            &["drop-in-override"],
        ),
    ] {
        let (device, servers) = (
            organisation.device(),
            json!({"a": {"type": "http", "url": url}}),
        );
        let drop_in = json!({"managedMcpServers": servers});
        assert_drop_in_verdict(&device, &drop_in, verdict, &[drop_in_code]);
        device.root.write(VENDOR, "{}");
        let file = json!({"mcpServers": servers}).to_string();
        device.root.write("etc/claude-code/managed-mcp.json", file);
        judged(&device, verdict, file_codes);
    }
}

#[test]
fn a_drop_in_that_admits_servers_beside_the_signed_list_shadows() {
    let device = Organisation::with(&[("managed-mcp.json", r#"{"mcpServers": {}}"#)]).device();
    let drop_in = json!({"allowAllClaudeAiMcps": true});
    assert_drop_in_verdict(&device, &drop_in, "shadowed", &["drop-in-override"]);
}

#[test]
fn an_ask_rule_for_an_exact_command_shadows_a_broader_signed_denial() {
    let settings = json!({"permissions": {"deny": ["Bash(make *)"]}});
    let device = publishing(&settings, &[LEAVE_ALONE]).device();
    for (rule, verdict, codes) in [
        ("Bash(make test:*)", "shadowed", &["drop-in-override"][..]),
        ("Bash(make test *)", "compliant", &[]),
        ("Bash(git push)", "compliant", &[]),
    ] {
        let drop_in = json!({"permissions": {"ask": [rule]}});
        assert_drop_in_verdict(&device, &drop_in, verdict, codes);
    }
}
