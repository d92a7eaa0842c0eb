use policyseal_shared::Os;
use policyseal_tests::{Device, Organisation};
use serde_json::json;

use crate::{enrolled, judged, publishing};

pub const VENDOR: &str = "etc/claude-code/managed-settings.d/10-vendor.json";
const LATER: &str = "etc/claude-code/managed-settings.d/20-later.json";

pub fn organisation() -> Organisation {
    let settings = json!({
        "permissions": {"deny": ["Bash(curl *)"]},
        "allowManagedHooksOnly": true,
    });
    let config = r#"leave-alone = ["managed-settings.d/10-vendor.json", "managed-settings.d/20-later.json"]"#;
    publishing(&settings, &[("policyseal.toml", config)])
}

fn device() -> Device {
    enrolled(&organisation(), Os::Linux)
}

#[test]
fn a_left_alone_drop_in_shadows_only_if_it_overrides_a_signed_value() {
    let device = device();
    device.root.write(
        VENDOR,
        r#"{"env": {"A": "1"}, "permissions": {"deny": []}}"#,
    );
    judged(&device, "compliant", &[]);
    device
        .root
        .write(VENDOR, r#"{"permissions": {"allow": ["Bash"]}}"#);
    judged(&device, "compliant", &["loosened"]);
    device
        .root
        .write(VENDOR, r#"{"allowManagedHooksOnly": false}"#);
    let said = judged(&device, "shadowed", &["drop-in-override"]);
    assert!(said.contains("through allowManagedHooksOnly;"), "{said}");
}

#[test]
fn an_exemption_shadows_if_it_may_take_a_path_out_of_a_signed_rule() {
    let settings = json!({"permissions": {
        "deny": ["Read(*.pem)", "Read(//**/.env)"],
        "ask": ["Edit(deploy/**)"],
    }});
    let config = r#"leave-alone = ["managed-settings.d/10-vendor.json"]"#;
    let organisation = publishing(&settings, &[("policyseal.toml", config)]);
    let device = enrolled(&organisation, Os::Linux);
    for (list, exemption, shadows) in [
        ("deny", "Read(!*.pem)", true),
        ("deny", "Read(./!keys/a.pem)", true),
        ("deny", "Read(!**)", true),
        ("ask", "Edit(!dep*)", true),
        ("deny", "Read(!.env)", false),
        ("deny", "Edit(!*.pem)", false),
        ("ask", "Edit(!*.md)", false),
    ] {
        let drop_in = json!({"permissions": {list: [exemption]}});
        device.root.write(VENDOR, drop_in.to_string());
        match shadows {
            true => judged(&device, "shadowed", &["drop-in-override"]),
            false => judged(&device, "compliant", &[]),
        };
    }
}

#[test]
fn only_the_drop_in_that_has_the_last_word_counts() {
    let device = device();
    device
        .root
        .write(VENDOR, r#"{"allowManagedHooksOnly": false}"#);
    device
        .root
        .write(LATER, r#"{"allowManagedHooksOnly": true}"#);
    judged(&device, "compliant", &[]);
}

#[test]
fn a_drop_ins_policy_helper_overrides_every_signed_value() {
    let device = device();
    device
        .root
        .write(VENDOR, r#"{"policyHelper": {"path": "/opt/helper"}}"#);
    let said = judged(&device, "shadowed", &["policy-helper"]);
    assert!(
        said.contains("allowManagedHooksOnly, permissions.deny;"),
        "{said}"
    );
}

#[test]
fn a_drop_in_is_read_in_the_encodings_that_the_client_reads() {
    let (device, text) = (device(), "\u{feff}{\"allowManagedHooksOnly\": false}\r\n");
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        device.root.write(VENDOR, bytes);
        judged(&device, "shadowed", &["drop-in-override"]);
    }
    device.root.write(VENDOR, " \n");
    judged(&device, "compliant", &[]);
}

#[test]
fn a_drop_in_that_stops_the_client_shadows() {
    let device = device();
    let large = format!("{{}}{}", " ".repeat(2 << 20));
    for broken in [
        "{,}",
        "// note\n{}",
        "null",
        "[]",
        &large,
        &"[".repeat(100_000),
    ] {
        device.root.write(VENDOR, broken);
        judged(&device, "shadowed", &["broken-source"]);
    }
}

#[test]
fn a_drop_in_is_judged_against_the_signed_settings_while_they_are_tampered_with() {
    let device = device();
    device
        .root
        .write(VENDOR, r#"{"allowManagedHooksOnly": false}"#);
    device
        .root
        .write("etc/claude-code/managed-settings.json", "{}");
    judged(&device, "drifted", &["modified", "drop-in-override"]);
}
