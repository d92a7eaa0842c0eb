use policyseal_shared::trust::{Fallback, Take};
use policyseal_tests::forge::{Draft, manifest_of, new_key};

use super::{SETTINGS, Scene, settings_of};

#[test]
fn an_old_reply_replayed_is_refused() {
    let mut scene = Scene::new();
    let six = scene.offer(6);
    scene.accepts(&six, 6);
    scene.refuses(&scene.first, "it is a replay");
}

#[test]
fn an_old_release_under_a_fresh_timestamp_is_refused() {
    let mut scene = Scene::new();
    let six = scene.offer(6);
    scene.accepts(&six, 6);
    let fresh = scene.draft(5);
    let old = scene.first.update.targets.clone().unwrap();
    scene.refuses(&scene.forge.countersign(&fresh, old), "is older than");
}

#[test]
fn an_old_release_replayed_after_the_online_key_is_rotated_is_refused() {
    let mut scene = Scene::new();
    let six = scene.offer(6);
    scene.accepts(&six, 6);
    scene.forge.rotate_online_key(6);
    let fresh = scene.draft(5);
    let old = scene.first.update.targets.clone().unwrap();
    scene.refuses(
        &scene.forge.countersign(&fresh, old),
        "release 5 is older than release 6",
    );
    let seven = scene.offer(7);
    scene.accepts(&seven, 7);
}

#[test]
fn a_root_that_was_held_back_cannot_lower_the_floor_later() {
    let mut scene = Scene::new();
    scene
        .forge
        .add_root(&[], |root| root["policyseal"]["lowest_release"] = 5.into());
    let mut nine = scene.offer(9);
    nine.update.roots.clear();
    scene.refuses(&nine, "withheld");
}

#[test]
fn a_second_release_under_the_same_number_is_refused() {
    let mut scene = Scene::new();
    let rival = scene.forge.draft(5, scene.id, &[(SETTINGS, "{}")]);
    scene.refuses(
        &scene.forge.sign(&rival),
        "not the release 5 that was accepted",
    );
}

#[test]
fn a_rejected_timestamp_does_not_block_later_updates() {
    let mut scene = Scene::new();
    let mut far_ahead = scene.draft(6);
    far_ahead.online_header.version = 1 << 60;
    let mut offer = scene.forge.sign(&far_ahead);
    offer.update.snapshot = scene.first.update.snapshot.clone();
    scene.refuses(&offer, "the snapshot does not match");
    let six = scene.offer(6);
    scene.accepts(&six, 6);
}

#[test]
fn a_new_online_key_recovers_from_versions_that_a_thief_ran_ahead() {
    let mut scene = Scene::new();
    let mut far_ahead = scene.draft(6);
    (
        far_ahead.online_header.version,
        far_ahead.assignment.version,
    ) = (1 << 60, 1 << 60);
    scene.accepts(&scene.forge.sign(&far_ahead), 6);
    let honest = scene.offer(7);
    scene.refuses(&honest, "is older than");
    scene.forge.rotate_online_key(6);
    let honest = scene.offer(7);
    scene.accepts(&honest, 7);
}

#[test]
fn a_new_root_recovers_from_a_release_number_that_a_thief_ran_ahead() {
    let mut scene = Scene::new();
    let far_ahead = scene.offer(1 << 60);
    scene.accepts(&far_ahead, 1 << 60);
    let key = new_key();
    scene.forge.hand_over(&["targets"], &key, 6);
    // An ordinary root lowers nothing, so a server gains nothing by pocketing one.
    let old_key = std::mem::replace(&mut scene.forge.release_key, key);
    let early = scene.offer(6);
    scene.refuses(&early, "release 6 is older than release");
    let key = std::mem::replace(&mut scene.forge.release_key, old_key);
    scene
        .forge
        .add_root(&[], |root| root["policyseal"]["lowers_floor"] = true.into());
    let by_thief = scene.offer(7);
    scene.refuses(&by_thief, "0 valid signature");
    scene.forge.release_key = key;
    let too_low = scene.offer(5);
    scene.refuses(&too_low, "release 5 is older than release 6");
    let honest = scene.offer(6);
    scene.accepts(&honest, 6);
}

/// Release 6, with release 5 as its fallback, assigned as `take`.
fn with_fallback(scene: &mut Scene, take: Take) -> Draft {
    let mut draft = scene.draft(6);
    let bundles = draft.release.bundles.clone();
    draft.set_manifest("default", &manifest_of(&[(SETTINGS, &settings_of(5))]));
    let old = std::mem::replace(&mut draft.release.bundles, bundles);
    draft.release.fallback = Some(Fallback {
        number: 5,
        bundles: old,
        exceptions: Vec::new(),
    });
    draft.assignment.take = take;
    if take == Take::Fallback {
        draft.files = vec![settings_of(5).into()];
    }
    draft
}

#[test]
fn the_server_can_send_a_device_back_to_the_signed_fallback_and_no_further() {
    let mut scene = Scene::new();
    let forward = with_fallback(&mut scene, Take::Release);
    scene.accepts(&scene.forge.sign(&forward), 6);
    let back = with_fallback(&mut scene, Take::Fallback);
    scene.accepts(&scene.forge.sign(&back), 5);
    // Holding release 5's files has not lowered the floor to 5.
    let five = scene.offer(5);
    scene.refuses(&five, "release 5 is older than release 6");
}

#[test]
fn an_old_assignment_replayed_is_refused() {
    let mut scene = Scene::new();
    let forward = with_fallback(&mut scene, Take::Release);
    let mut back = with_fallback(&mut scene, Take::Fallback);
    (back.release_header, back.online_header) = (
        forward.release_header.clone(),
        forward.online_header.clone(),
    );
    scene.accepts(&scene.forge.sign(&back), 5);
    scene.refuses(&scene.forge.sign(&forward), "assignment version");
}

#[test]
#[cfg(target_os = "linux")]
fn a_machine_that_becomes_another_device_keeps_its_floor_and_not_its_assignments_version() {
    use policyseal_shared::wire;
    use policyseal_tests::impostor::reply;

    let mut scene = Scene::new();
    let mut ahead = scene.draft(6);
    ahead.assignment.version = 1 << 60;
    scene.accepts(&scene.forge.sign(&ahead), 6);

    scene.device.root.write("etc/machine-id", "0002\n");
    scene.answer(|out| reply(out, 304, b""));
    scene.device.enroll(&scene.forge.token()).succeeds();
    let mut requests = scene.server.requests().into_iter();
    let enrolment = requests.rfind(|request| request.route() == wire::ENROL);
    scene.id = super::id_in(&enrolment.unwrap().body);

    let five = scene.offer(5);
    scene.refuses(&five, "release 5 is older than release 6");
    let seven = scene.offer(7);
    scene.accepts(&seven, 7);
}
