//! The devices that a release would stop, or whose agent is too old for it.

use policyseal_tests::Folder;
use serde_json::json;

use crate::{GROUPS, organisation, publish_folder};
use policyseal_tests::puppet::{fleet, sync_all};

fn policy(base: serde_json::Value, contractors: serde_json::Value) -> Folder {
    Folder::with(&[
        ("managed-settings.json", base.to_string()),
        (
            "layers/contractors/managed-settings.json",
            contractors.to_string(),
        ),
        ("policyseal.toml", GROUPS.into()),
    ])
}

#[test]
fn diff_and_publish_count_the_devices_whose_client_would_not_start() {
    let organisation = organisation();
    let mut staff = fleet(&organisation, "default", 4);
    for (device, version) in staff
        .iter_mut()
        .zip(["2.1.170", "2.1.99", "2.1.200", "2.2.0"])
    {
        device.facts.clients = [("claude-code".into(), [version.into()].into())].into();
        device.facts.lacks = ["sandbox".into()].into();
    }
    let mut contractors = fleet(&organisation, "contractors", 2);
    contractors[0].facts = staff[0].facts.clone();
    sync_all(&mut staff);
    sync_all(&mut contractors);

    let range = json!({ "requiredMinimumVersion": "2.1.200", "requiredMaximumVersion": "2.1.999" });
    let sandbox = json!({ "sandbox": { "enabled": true, "failIfUnavailable": true } });
    let folder = policy(range, sandbox);
    let diff = organisation.run(["diff", folder.arg(), "--format", "json"]);
    for outcome in [diff, publish_folder(&organisation, &folder, &[])] {
        let outcome = outcome
            .succeeds()
            .says("from starting on 4 of 6 devices")
            .says("3 devices: a client older than requiredMinimumVersion, 2.1.200")
            .says("1 device: a client newer than")
            .says("1 device: no sandbox on linux");
        assert_eq!(outcome.json()["would_stop"]["devices"], 4);
    }

    let optional = policy(json!({ "sandbox": { "enabled": true } }), json!({}));
    let outcome = publish_folder(&organisation, &optional, &[]).succeeds();
    assert_eq!(outcome.json()["would_stop"]["devices"], 0);
}

#[test]
fn publish_refuses_a_client_that_enrolled_agents_predate_unless_forced() {
    let organisation = organisation();
    let (mut staff, mut contractors) = (
        fleet(&organisation, "default", 1),
        fleet(&organisation, "contractors", 2),
    );
    staff[0].facts.agent_version = "0.0.9".into();
    contractors[1].facts.agent_version = "0.0.9".into();
    contractors[1].facts.hostname = "outdated-laptop".into();
    sync_all(&mut staff);
    sync_all(&mut contractors);

    let folder = policy(json!({}), json!({ "cleanupPeriodDays": 7 }));
    publish_folder(&organisation, &folder, &[]).succeeds();
    folder.write(
        "layers/contractors/clients/codex/requirements.toml",
        "allowed_sandbox_modes = [\"read-only\"]\n",
    );
    let outcomes = [
        organisation.run(["diff", folder.arg()]).succeeds(),
        publish_folder(&organisation, &folder, &[])
            .exits(1)
            .says("--force"),
        publish_folder(&organisation, &folder, &["--force"]).succeeds(),
    ];
    assert_eq!(outcomes[2].json()["release"], 3);
    for outcome in outcomes {
        outcome
            .says("the agent on 1 device is too old")
            .says("agent 0.0.9 does not know Codex (from agent 0.1.0): outdated-laptop\n");
    }
}
