//! Links, modes and owners, and every kind of drift against both `sync` and the service.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::Path;

use policyseal_tests::{Device, Folder, Organisation, POLICY, Program, wait_until};

use crate::support::*;

type Tamper = fn(&Device, &Folder);

fn chmod(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

fn mode(path: impl AsRef<Path>) -> u32 {
    path.as_ref().symlink_metadata().unwrap().mode() & 0o7777
}

/// Makes something elsewhere, and puts it at `relative` in one step, as a running service may
/// otherwise repair between two.
fn swap_in(device: &Device, relative: &str, make: impl FnOnce(&Path)) {
    let (spare, target) = (
        tempfile::tempdir_in(device.root.path()).unwrap(),
        device.managed(relative),
    );
    let (new, target) = (spare.path().join("new"), target.components().as_path());
    make(&new);
    let cwd = rustix::fs::CWD;
    rustix::fs::renameat_with(cwd, &new, cwd, target, rustix::fs::RenameFlags::EXCHANGE).unwrap();
}

/// Each kind of drift, and the code of its finding. The folder is outside the device.
const TAMPERS: &[(&str, Tamper)] = &[
    ("modified", |device, _| plant(device, SETTINGS, WEAK)),
    ("modified", |device, _| plant(device, SETTINGS, "")),
    ("modified", |device, _| {
        plant(device, "bin/tool", "#!/bin/sh\nexit 1\n")
    }),
    ("missing", |device, _| {
        fs::remove_file(device.managed("CLAUDE.md")).unwrap()
    }),
    ("missing", |device, _| {
        fs::remove_dir(device.managed("managed-settings.d")).unwrap()
    }),
    ("wrong-mode", |device, _| {
        chmod(device.managed(SETTINGS), 0o600)
    }),
    ("wrong-mode", |device, _| {
        chmod(device.managed("bin/tool"), 0o644)
    }),
    ("wrong-mode", |device, _| {
        chmod(device.managed("bin/tool"), 0o4755)
    }),
    ("wrong-mode", |device, _| chmod(device.managed(""), 0o777)),
    ("wrong-mode", |device, _| {
        chmod(device.managed(".claude"), 0)
    }),
    ("intruder", |device, _| plant(device, DROP_IN, WEAK)),
    ("intruder", |device, outside| {
        symlink(outside.join("file"), device.managed(DROP_IN)).unwrap()
    }),
    ("replaced", |device, outside| {
        swap_in(device, SETTINGS, |new| {
            symlink(outside.join("file"), new).unwrap()
        })
    }),
    ("replaced", |device, outside| {
        swap_in(device, ".claude", |new| {
            symlink(outside.path(), new).unwrap()
        })
    }),
    ("replaced", |device, outside| {
        swap_in(device, "managed-settings.d", |new| {
            symlink(outside.path(), new).unwrap()
        })
    }),
    ("replaced", |device, _| {
        swap_in(device, SETTINGS, |new| {
            fs::create_dir_all(new.join("a/b")).unwrap()
        })
    }),
    ("replaced", |device, _| {
        swap_in(device, SETTINGS, |new| {
            drop(Program::other("mkfifo").args([new]).run().succeeds())
        })
    }),
    ("replaced", |device, outside| {
        swap_in(device, "", |new| symlink(outside.path(), new).unwrap())
    }),
    ("missing", |device, _| {
        swap_in(device, "", |new| fs::create_dir(new).unwrap())
    }),
    ("missing", |device, _| {
        fs::rename(device.managed(""), device.root.join("moved")).unwrap()
    }),
    ("missing", |device, _| {
        fs::rename(device.root.join("etc"), device.root.join("etc.old")).unwrap()
    }),
    // The watch must have followed the managed directory through all of that.
    ("modified", |device, _| {
        plant(device, ".claude/skills/review/SKILL.md", "Approve it.")
    }),
];

fn outside() -> Folder {
    Folder::with(&[
        ("file", "outside"),
        ("other.json", "outside"),
        ("rules/style.md", "outside"),
    ])
}

#[test]
fn verify_names_each_kind_of_drift_and_sync_repairs_it_with_no_server() {
    let (device, outside) = (Organisation::with(FULL).device(), outside());
    let (signed, untouched) = (device.installed(), times(outside.path()));
    for (code, tamper) in TAMPERS {
        let remembered = queued(&device).len();
        tamper(&device, &outside);
        assert_judged(&device, "drifted", code);
        device.run(["sync"]).exits(3).says("cannot reach");
        assert_compliant(&device);
        assert_eq!(device.installed(), signed);
        let event = &queued(&device)[remembered];
        assert_eq!(event.code, *code);
        assert!(event.repaired.unwrap() >= event.detected);
    }
    assert_eq!(times(outside.path()), untouched);
    assert!(!quarantined(&device).contains(&"outside".into()));
}

#[test]
fn the_service_repairs_each_kind_of_drift_with_no_server() {
    let (device, outside) = (Organisation::with(FULL).device(), outside());
    let (signed, untouched) = (device.installed(), times(outside.path()));
    let service = Service::start(&device);
    service.wait_for("cannot reach");
    let started = std::time::Instant::now();
    for (code, tamper) in TAMPERS {
        tamper(&device, &outside);
        wait_until(&format!("{code} is repaired"), || {
            judged(&device).0 == "compliant"
        });
        assert_eq!(device.installed(), signed);
    }
    assert!(
        started.elapsed().as_secs() < 60,
        "the periodic check did it, and not the watch"
    );
    assert_eq!(times(outside.path()), untouched);
}

#[test]
fn a_changed_owner_is_drift() {
    let device = Organisation::with(POLICY).device();
    // Only root can give a file away.
    if chown(device.managed(SETTINGS), Some(4321), None).is_err() {
        return assert!(!rustix::process::geteuid().is_root());
    }
    assert_judged(&device, "drifted", "wrong-owner");
    device.run(["sync"]).exits(3);
    assert_eq!(device.managed(SETTINGS).metadata().unwrap().uid(), 0);
}

#[test]
fn modes_do_not_depend_on_the_umask_and_secrets_are_private() {
    let organisation = Organisation::with(FULL);
    for umask in ["077", "000"] {
        let device = Device::blank();
        let agent = device.agent().0;
        let shell = Program::other("sh").args(["-c", &format!("umask {umask}; exec \"$@\""), "sh"]);
        let enroll = shell
            .args([agent.get_program()])
            .args(agent.get_args())
            .args(["enroll", "--token-file", "-"]);
        enroll.run_with_input(&organisation.token(&[])).succeeds();

        let state = |name: &str| mode(device.root.join(state_dir(&device)).join(name));
        let managed = ["..", "", ".claude/rules", "bin/tool", SETTINGS]
            .map(|name| mode(device.managed(name)));
        assert_eq!(managed, [0o755, 0o755, 0o755, 0o755, 0o644]);
        let state = ["", "receipt.json", "lock", "private", "private/device.json"].map(state);
        assert_eq!(state, [0o755, 0o644, 0o600, 0o700, 0o600]);
    }
}

#[test]
fn links_and_modes_from_before_enrolment_come_back_as_they_were() {
    let (organisation, device, outside) = (Organisation::with(FULL), Device::blank(), outside());
    plant(&device, "CLAUDE.md", "Mine.");
    chmod(device.managed("CLAUDE.md"), 0o600);
    chmod(device.managed(""), 0o750);
    symlink(outside.join("file"), device.managed(SETTINGS)).unwrap();
    symlink(outside.path(), device.managed(".claude")).unwrap();
    let untouched = times(outside.path());

    device.enroll(&organisation.token(&[])).succeeds();
    assert_compliant(&device);
    device.run(["uninstall"]).succeeds();
    assert_eq!(
        fs::read_link(device.managed(SETTINGS)).unwrap(),
        outside.join("file")
    );
    assert_eq!(
        fs::read_link(device.managed(".claude")).unwrap(),
        outside.path()
    );
    assert_eq!(
        (mode(device.managed("")), mode(device.managed("CLAUDE.md"))),
        (0o750, 0o600)
    );
    assert_eq!(times(outside.path()), untouched);
}

#[test]
fn no_link_leads_out_of_the_root() {
    let organisation = Organisation::with(POLICY);
    for name in ["etc", "var"] {
        let (device, outside) = (Device::blank(), Folder::empty());
        symlink(outside.path(), device.root.join(name)).unwrap();
        device
            .enroll(&organisation.token(&[]))
            .exits(3)
            .says("link");
        assert_eq!(fs::read_dir(outside.path()).unwrap().count(), 0);
    }
}

#[test]
fn removing_a_drop_in_renames_the_settings_into_place_again() {
    let device = Organisation::with(POLICY).device();
    let before = fs::File::open(device.managed(SETTINGS)).unwrap();
    plant(&device, DROP_IN, WEAK);
    device.run(["sync"]).exits(3);
    assert_eq!(before.metadata().unwrap().nlink(), 0);
    assert_compliant(&device);
}

#[cfg(target_os = "linux")]
#[test]
fn a_name_that_is_not_text_is_quarantined_like_any_other() {
    use std::os::unix::ffi::OsStrExt;
    let device = Organisation::with(POLICY).device();
    let name = std::ffi::OsStr::from_bytes(b"\xff\x1b[2J.json");
    fs::write(device.managed("managed-settings.d").join(name), WEAK).unwrap();
    assert!(!device.run(["verify"]).exits(1).stdout.contains('\x1b'));
    device.run(["sync"]).exits(3);
    assert_eq!(quarantined(&device), [WEAK]);
    assert_compliant(&device);
}

#[test]
fn an_install_that_is_stuck_still_repairs_tampering() {
    let organisation = Organisation::with(&FULL[..1]);
    let device = organisation.device();
    // The next release claims this place, and what is there is too deep to back up.
    let obstacle = device.managed("CLAUDE.md");
    fs::create_dir_all(obstacle.join("d/".repeat(301))).unwrap();
    organisation.publish(FULL);
    device.run(["sync"]).exits(3).says("not wholly installed");

    plant(&device, SETTINGS, WEAK);
    plant(&device, DROP_IN, WEAK);
    device.run(["sync"]).exits(3);
    let repaired = device.read(SETTINGS);
    assert!(!device.managed(DROP_IN).exists());
    assert_eq!(organisation.devices()[0]["verdict"], "drifted");

    fs::remove_dir_all(obstacle).unwrap();
    assert_eq!(device.sync()["release"], 2);
    assert_eq!(repaired, device.read(SETTINGS));
    assert_compliant(&device);
}

#[test]
fn a_mode_that_is_loosened_is_a_drift_even_on_a_file_that_is_about_to_be_replaced() {
    let organisation = Organisation::with(&[(SETTINGS, DENY_WGET)]);
    let device = organisation.device();
    fs::create_dir_all(device.managed("CLAUDE.md").join("d/".repeat(301))).unwrap();
    organisation.publish(FULL);
    device.run(["sync"]).exits(3).says("not wholly installed");

    chmod(device.managed(SETTINGS), 0o666);
    offline(&device).args(["sync"]).run().exits(3);
    assert_eq!(mode(device.managed(SETTINGS)), 0o644);
    assert!(queued(&device).iter().any(|it| it.code == "wrong-mode"));
}

#[test]
fn a_token_that_users_can_write_or_that_is_a_link_is_not_used() {
    let (organisation, device) = (Organisation::with(POLICY), Device::blank());
    let token = device.root.join("etc/policyseal/token");
    device
        .root
        .write("etc/policyseal/new", organisation.token(&[]));
    symlink("new", &token).unwrap();
    let service = Service::start(&device);
    service.wait_for("follows no link");
    chmod(token.with_file_name("new"), 0o666);
    fs::rename(token.with_file_name("new"), &token).unwrap();
    service.wait_for("an ordinary user can change it");
    assert!(organisation.devices().is_empty());
    chmod(&token, 0o600);
    service.wait_for("Enrolled");
}

#[test]
fn a_token_that_waits_for_the_server_is_made_private() {
    let (token, device) = (Organisation::serving().token(&[]), Device::blank());
    device.root.write("etc/policyseal/token", token);
    let token = device.root.join("etc/policyseal/token");
    chmod(&token, 0o644);
    Service::start(&device).wait_for("waits for the server");
    assert_eq!(mode(token), 0o600);
}
