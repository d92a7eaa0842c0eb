//! Releases that are newer than the agent.

use policyseal_shared::wire::{self, Report};
use policyseal_shared::{Digest, json};
use policyseal_tests::forge::manifest_of;
use serde_json::{Value, json};

use super::{SETTINGS, Scene, settings_of};

const STATE: &str = "var/lib/policyseal-agent";

fn get_last_report(scene: &Scene) -> Report {
    let requests = scene.server.requests();
    let request = requests.iter().rfind(|it| it.route() == wire::REPORT);
    let mut envelope: Value = serde_json::from_slice(&request.unwrap().body).unwrap();
    serde_json::from_value(envelope["signed"].take()).unwrap()
}

#[test]
fn an_unknown_client_is_skipped_and_reported_while_the_rest_keeps_updating() {
    let mut scene = Scene::new();
    for release in [6, 7] {
        let settings = settings_of(release);
        let files = [(SETTINGS, &*settings), ("cron.d/job", "planted")];
        let mut draft = scene.forge.draft(release, scene.id, &files);
        let mut manifest = manifest_of(&files);
        manifest["leave_alone"] = json!(["cron.d/other"]);
        draft.set_manifest("default", &manifest);
        // A server omits the files of the manifest that the device holds.
        draft.files.truncate(if release == 6 { 2 } else { 1 });
        scene.accepts(&scene.forge.sign(&draft), release);

        let status = get_last_report(&scene).status;
        assert_eq!((status.release, status.failure), (Some(release), None));
        let findings = Vec::from_iter(status.findings.iter().map(|it| (&*it.code, &*it.path)));
        assert_eq!(findings, [("unknown-client", "cron.d")]);
        let verified = scene.device.run(["verify"]).succeeds();
        assert!(
            !verified
                .says("upgrade the agent")
                .stdout
                .contains("damaged")
        );
    }
    let files = scene.device.root.files("");
    assert!(files.values().all(|contents| contents != b"planted"));
}

#[test]
fn an_upgraded_agent_installs_a_skipped_client_from_its_cache_with_no_event() {
    let mut scene = Scene::new();
    let settings = settings_of(6);
    let files = [(SETTINGS, &*settings), ("codex/config.toml", "model = 'a'")];
    let draft = scene.forge.draft(6, scene.id, &files);
    scene.accepts(&scene.forge.sign(&draft), 6);

    // The state that an agent which does not know Codex leaves.
    let (root, ledger_path) = (&scene.device.root, format!("{STATE}/installed.json"));
    let ledger = root.read(&ledger_path);
    let start = ledger.find(r#""content":{"#).unwrap() + r#""content":{"#.len();
    let rest = &ledger[start..ledger.rfind(r#","sha256""#).unwrap()];
    let content = format!(r#"{{"skipped_clients":["codex"],{rest}"#);
    let sha256 = json::to_string(&Digest::of(&content));
    root.write(
        &ledger_path,
        format!(r#"{{"format":1,"content":{content},"sha256":{sha256}}}"#),
    );
    root.write("etc/codex/config.toml", "# Earlier.\n");

    scene.answer(|out| policyseal_tests::impostor::reply(out, 304, b""));
    scene.device.sync();
    assert_eq!(root.read("etc/codex/config.toml"), "model = 'a'");
    assert_eq!(get_last_report(&scene).events, []);
    scene.device.run(["uninstall"]).succeeds();
    assert_eq!(root.read("etc/codex/config.toml"), "# Earlier.\n");
}

#[test]
fn two_refusals_with_one_message_are_two_statuses() {
    let mut scene = Scene::new();
    let [first, second] = [6, 7].map(|release| {
        let mut draft = scene.draft(release);
        draft.set_manifest("default", &json!({"format": 2}));
        scene.refuses(&scene.forge.sign(&draft), "its format is 2");
        get_last_report(&scene).status
    });
    assert_ne!(first.digest(), second.digest());
    let [first, second] = [first, second].map(|status| status.failure.unwrap());
    assert_eq!(first.message, second.message);
    assert_eq!([first.release, second.release], [Some(6), Some(7)]);
}
