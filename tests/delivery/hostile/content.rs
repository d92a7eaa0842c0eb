use policyseal_shared::{DeviceId, Digest};
use policyseal_tests::forge::{
    Forge, altered, document, hours_from_now, manifest_of, new_key, resigned,
};
use serde_json::json;

use super::{SETTINGS, Scene, settings_of};

#[test]
fn a_changed_file_is_refused() {
    let mut scene = Scene::new();
    let mut offer = scene.offer(6);
    offer.files[0].1[3] ^= 1;
    scene.refuses(&offer, "was altered");
}

#[test]
fn a_file_that_the_manifest_does_not_name_is_refused() {
    let mut scene = Scene::new();
    let mut offer = scene.offer(6);
    offer.files.push((Digest::of("{}"), "{}".into()));
    scene.refuses(&offer, "is not part of this release");
}

#[test]
fn a_release_that_comes_without_one_of_its_files_is_refused() {
    let mut scene = Scene::new();
    let mut offer = scene.offer(6);
    offer.files.clear();
    scene.refuses(&offer, "managed-settings.json");
}

#[test]
fn a_changed_manifest_is_refused() {
    let mut scene = Scene::new();
    let mut offer = scene.offer(6);
    offer.update.manifest = Some(document(&manifest_of(&[(SETTINGS, "{}")])));
    offer.files = vec![(Digest::of("{}"), "{}".into())];
    scene.refuses(&offer, "the manifest does not match");
}

#[test]
fn a_changed_assignment_is_refused() {
    let mut scene = Scene::new();
    let mut draft = scene.draft(6);
    let lax = manifest_of(&[(SETTINGS, "{}")]);
    draft.set_manifest("lax", &lax);
    let mut offer = scene.forge.sign(&draft);
    offer.update.assignment = altered(&offer.update.assignment, |it| {
        it["signed"]["group"] = "lax".into()
    });
    offer.update.manifest = Some(document(&lax));
    offer.files = vec![(Digest::of("{}"), "{}".into())];
    scene.refuses(&offer, "the assignment has 0 valid signature");
}

#[test]
fn another_groups_signed_manifest_is_refused() {
    let mut scene = Scene::new();
    let mut draft = scene.draft(6);
    let lax = manifest_of(&[(SETTINGS, "{}")]);
    draft.set_manifest("lax", &lax);
    draft.files = vec!["{}".into()];
    let mut offer = scene.forge.sign(&draft);
    offer.update.manifest = Some(document(&lax));
    scene.refuses(&offer, "the manifest does not match");
}

#[test]
fn a_release_signed_by_an_unknown_key_is_refused() {
    let mut scene = Scene::new();
    let draft = scene.draft(6);
    let targets = draft.targets().signed_with(&new_key()).to_document();
    scene.refuses(
        &scene.forge.countersign(&draft, targets),
        "a key that the root does not list",
    );
}

#[test]
fn a_stolen_online_key_cannot_sign_a_release() {
    let mut scene = Scene::new();
    let draft = scene.draft(6);
    let targets = draft
        .targets()
        .signed_with(&scene.forge.online_key)
        .to_document();
    scene.refuses(
        &scene.forge.countersign(&draft, targets),
        "0 valid signature",
    );
}

#[test]
fn a_stolen_release_key_cannot_stand_in_for_the_server() {
    let mut scene = Scene::new();
    let mut offer = scene.offer(6);
    offer.update.timestamp = resigned(&offer.update.timestamp, &[&scene.forge.release_key], |_| ());
    scene.refuses(&offer, "the timestamp has 0 valid signature");
}

#[test]
fn two_releases_metadata_mixed_is_refused() {
    let mut scene = Scene::new();
    let (six, seven) = (scene.offer(6).update, scene.offer(7));

    let mut offer = seven.clone();
    offer.update.targets = six.targets;
    scene.refuses(&offer, "comes from another release");
    let mut offer = seven.clone();
    offer.update.snapshot = six.snapshot;
    scene.refuses(&offer, "comes from another release");
    let mut offer = seven.clone();
    offer.update.assignment = six.assignment;
    scene.refuses(&offer, "comes from another release");
    scene.accepts(&seven, 7);
}

#[test]
fn expired_metadata_is_refused() {
    let mut scene = Scene::new();
    let mut draft = scene.draft(6);
    draft.online_header.expires = hours_from_now(-1);
    scene.refuses(&scene.forge.sign(&draft), "the timestamp expired");

    let mut draft = scene.draft(6);
    draft.release_header.expires = hours_from_now(-1);
    scene.refuses(&scene.forge.sign(&draft), "the release expired");

    let mut draft = scene.draft(6);
    draft.assignment.expires = hours_from_now(-1);
    scene.refuses(&scene.forge.sign(&draft), "the assignment expired");
}

#[test]
fn another_organisations_reply_is_refused() {
    let scene = Scene::new();
    let mut other = Forge::new(&scene.server.url);
    let draft = other.draft(6, scene.id, &[(SETTINGS, &settings_of(6))]);
    let mut offer = other.sign(&draft);
    scene.refuses(&offer, "a key that the root does not list");
    offer.update.roots = other.roots;
    scene.refuses(&offer, "belongs to the organisation");
}

#[test]
fn a_release_for_another_organisation_that_shares_our_keys_is_refused() {
    let mut scene = Scene::new();
    let mut draft = scene.draft(6);
    draft.release.organisation = Digest::of("a sister company");
    scene.refuses(&scene.forge.sign(&draft), "belongs to the organisation");
}

#[test]
fn another_devices_reply_is_refused() {
    let mut scene = Scene::new();
    for device in [Some(DeviceId([7; 16])), None] {
        let mut draft = scene.draft(6);
        draft.assignment.device = device;
        scene.refuses(&scene.forge.sign(&draft), "is for another device");
    }
}

#[track_caller]
fn refuses_paths(scene: &mut Scene, paths: &[&str], cause: &str) {
    let files: Vec<_> = paths.iter().map(|&path| (path, "planted")).collect();
    let draft = scene.forge.draft(6, scene.id, &files);
    scene.refuses(&scene.forge.sign(&draft), cause);
    assert!(
        !scene
            .device
            .root
            .files("")
            .values()
            .any(|file| file == b"planted")
    );
}

#[test]
fn a_manifest_path_that_escapes_is_refused() {
    let mut scene = Scene::new();
    let outside = scene
        .device
        .root
        .arg_for("outside")
        .replace('\\', "/")
        .replace(':', "");
    refuses_paths(&mut scene, &["claude-code/../outside"], "could lead out");
    refuses_paths(&mut scene, &["../claude-code/x"], "could lead out");
    refuses_paths(
        &mut scene,
        &[&format!("claude-code//{outside}")],
        "could lead out",
    );
    refuses_paths(&mut scene, &[r"claude-code/..\outside"], "Windows forbids");
    refuses_paths(
        &mut scene,
        &["claude-code/CLAUDE.md:stream"],
        "Windows forbids",
    );
    refuses_paths(&mut scene, &["cron.d/../job"], "could lead out");
}

#[test]
fn manifest_paths_that_collide_by_letter_case_are_refused() {
    let mut scene = Scene::new();
    refuses_paths(
        &mut scene,
        &["claude-code/CLAUDE.md", "claude-code/claude.md"],
        "collide",
    );
    refuses_paths(
        &mut scene,
        &["claude-code/hooks/a", "claude-code/Hooks/b"],
        "collide",
    );
    refuses_paths(
        &mut scene,
        &["claude-code/\u{e9}", "claude-code/E\u{301}"],
        "collide",
    );
    refuses_paths(
        &mut scene,
        &["claude-code/a", "claude-code/a/b"],
        "both a file and a folder",
    );
}

#[test]
fn a_manifest_path_that_names_a_windows_device_is_refused() {
    let mut scene = Scene::new();
    for path in [
        "claude-code/NUL",
        "claude-code/hooks/com1.sh",
        "claude-code/Aux .tar.gz/x",
    ] {
        refuses_paths(&mut scene, &[path], "names a Windows device");
    }
    refuses_paths(
        &mut scene,
        &["claude-code/CLAUDE.md."],
        "which Windows drops",
    );
    refuses_paths(&mut scene, &["claude-code/MANAGE~1.JSO"], "short name");
}

#[test]
fn a_setuid_mode_is_refused() {
    let mut scene = Scene::new();
    let mut draft = scene.draft(6);
    let mut manifest = manifest_of(&[(SETTINGS, &settings_of(6))]);
    manifest["files"][SETTINGS]["mode"] = "4755".into();
    draft.set_manifest("default", &manifest);
    scene.refuses(&scene.forge.sign(&draft), "4755");
}

#[test]
fn a_format_from_the_future_leaves_the_policy_and_is_reported() {
    let mut scene = Scene::new();
    let mut draft = scene.draft(6);
    draft.set_manifest("default", &json!({"format": 2, "trees": []}));
    scene.refuses(&scene.forge.sign(&draft), "upgrade");
    let report = scene.server.requests().pop().unwrap();
    assert!(
        String::from_utf8_lossy(&report.body).contains("its format is 2"),
        "{report:?}"
    );
}

#[test]
fn metadata_that_makes_no_sense_is_refused_without_a_panic() {
    let mut scene = Scene::new();
    let offer = scene.offer(6);
    let deep = format!("{}{}", "[".repeat(100), "]".repeat(100))
        .parse()
        .unwrap();
    let signed = |value| json!({"signatures": [{"keyid": "", "sig": "zz"}], "signed": value});
    for nonsense in [
        json!([]),
        json!({"signed": {}}),
        signed(deep),
        signed(json!({"_type": "timestamp", "version": -1, "expires": "\u{e9}\u{e9}\u{e9}"})),
        signed(json!({"_type": "timestamp", "version": 1.5})),
        signed(
            json!({"_type": "root", "version": 2, "spec_version": "1.0", "expires": "2999-01-01T00:00:00Z"}),
        ),
    ] {
        let mut spoiled = offer.clone();
        spoiled.update.timestamp = document(&nonsense);
        scene.refuses(&spoiled, "the timestamp");
        let mut spoiled = offer.clone();
        spoiled.update.roots = vec![document(&nonsense)];
        scene.refuses(&spoiled, "the root");
    }
}

#[test]
fn a_manifest_that_misstates_a_length_is_not_committed() {
    let mut scene = Scene::new();
    let mut draft = scene.draft(6);
    let mut manifest = manifest_of(&[(SETTINGS, &settings_of(6))]);
    manifest["files"][SETTINGS]["length"] = 1000.into();
    draft.set_manifest("default", &manifest);
    scene.refuses(&scene.forge.sign(&draft), "it lacks");
}
