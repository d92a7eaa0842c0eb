//! A signed exception turns one named `shadowed` finding into a warning.

use policyseal_shared::Os;
use policyseal_tests::{Device, Folder, Organisation};
use serde_json::json;

use crate::drop_ins::VENDOR;
use crate::{enrolled, judged};

const REASON: &str = "The vendor needs it until March.";

/// A policy with a left-alone drop-in and an exception for each of `exceptions`, as code and `at`.
fn create_policy(instructions: &str, exceptions: &[(&str, &str)]) -> Folder {
    let mut config = "leave-alone = ['managed-settings.d/10-vendor.json']\n".to_owned();
    for (code, at) in exceptions {
        config += &format!("[[exceptions]]\ncode = '{code}'\nat = '{at}'\nreason = '{REASON}'\n");
    }
    let settings = json!({"allowManagedHooksOnly": true, "cleanupPeriodDays": 7});
    Folder::with(&[
        ("managed-settings.json", &*settings.to_string()),
        ("CLAUDE.md", instructions),
        ("policyseal.toml", &config),
    ])
}

fn publish_policy(organisation: &Organisation, policy: &Folder) {
    let outcome = organisation.run(["publish", policy.arg(), "-m", "A change"]);
    assert!(!outcome.succeeds().stderr.contains("unused-exception"));
}

const LOCK_EXCEPTION: (&str, &str) = (
    "drop-in-override",
    "/etc/claude-code/managed-settings.d/10-vendor.json#allowManagedHooksOnly",
);
const UNLOCK: &str = r#"{"allowManagedHooksOnly": false}"#;

#[test]
fn a_release_that_changes_only_an_exception_changes_the_verdict() {
    let organisation = Organisation::serving();
    publish_policy(&organisation, &create_policy("First.\n", &[]));
    let device = organisation.device();
    device.root.write(VENDOR, UNLOCK);
    let findings = judged(&device, "shadowed", &["drop-in-override"]);
    assert!(
        findings.contains(&format!("at = '{}'", LOCK_EXCEPTION.1)),
        "{findings}"
    );

    publish_policy(&organisation, &create_policy("First.\n", &[LOCK_EXCEPTION]));
    assert_eq!(device.sync()["release"], 2);
    assert!(judged(&device, "compliant", &["drop-in-override"]).contains(REASON));
    assert_eq!(organisation.devices()[0]["verdict"], "compliant");

    publish_policy(&organisation, &create_policy("First.\n", &[]));
    device.sync();
    judged(&device, "shadowed", &["drop-in-override"]);
}

#[test]
fn an_exception_accepts_no_other_setting_and_holds_in_an_exported_bundle() {
    let (organisation, device) = (Organisation::serving(), Device::blank());
    publish_policy(&organisation, &create_policy("First.\n", &[LOCK_EXCEPTION]));
    let bundle = organisation.folder.arg_for("bundle");
    organisation
        .run(["export", "bundle", "--out", &bundle])
        .succeeds();
    device
        .run(["apply", &bundle, "--trust", &organisation.fingerprint()])
        .succeeds();

    device.root.write(VENDOR, UNLOCK);
    judged(&device, "compliant", &["drop-in-override"]);
    device.root.write(
        VENDOR,
        r#"{"allowManagedHooksOnly": false, "cleanupPeriodDays": 1}"#,
    );
    let findings = judged(&device, "shadowed", &["drop-in-override"]);
    assert!(
        findings.contains("through cleanupPeriodDays;"),
        "{findings}"
    );
    assert!(findings.contains(REASON), "{findings}");
}

#[test]
fn a_device_on_the_fallback_has_the_fallbacks_exceptions() {
    for (first, second, expected) in [
        (&[LOCK_EXCEPTION][..], &[][..], "compliant"),
        (&[], &[LOCK_EXCEPTION], "shadowed"),
    ] {
        let organisation = Organisation::serving();
        publish_policy(&organisation, &create_policy("First.\n", first));
        publish_policy(&organisation, &create_policy("Second.\n", second));
        organisation
            .run(["rollout", "abort", "-m", "A mistake"])
            .succeeds();
        let device = organisation.device();
        device.root.write(VENDOR, UNLOCK);
        assert_eq!(device.read("CLAUDE.md"), "First.\n");
        judged(&device, expected, &["drop-in-override"]);
    }
}

#[test]
fn a_windows_path_matches_in_any_letter_case_and_with_either_separator() {
    let organisation = Organisation::serving();
    let at = r"c:/program files\ClaudeCode/managed-settings.d\10-vendor.json#allowManagedHooksOnly";
    publish_policy(
        &organisation,
        &create_policy("First.\n", &[("drop-in-override", at)]),
    );
    let device = enrolled(&organisation, Os::Windows);
    device.root.write(
        "Program Files/ClaudeCode/managed-settings.d/10-vendor.json",
        UNLOCK,
    );
    judged(&device, "compliant", &["drop-in-override"]);
}

#[test]
#[cfg(unix)]
fn an_accepted_writable_path_is_a_warning_and_any_other_still_shadows() {
    let organisation = Organisation::serving();
    publish_policy(
        &organisation,
        &create_policy("First.\n", &[("writable-parent", "/etc")]),
    );
    let device = organisation.device();
    device.root.write(VENDOR, "{}");
    crate::chmod(&device, "etc", 0o777);
    assert!(judged(&device, "compliant", &["writable-parent"]).contains(REASON));
    crate::chmod(&device, "etc", 0o755);
    crate::chmod(&device, VENDOR, 0o666);
    judged(&device, "shadowed", &["writable-source"]);
}
