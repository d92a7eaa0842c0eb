//! Who can read and write, and what a user can put in the agent's way.

use std::fs;
use std::os::unix::fs::symlink;

use policyseal_shared::Os;
use policyseal_tests::Folder;

use crate::drop_ins::{VENDOR, organisation};
use crate::stronger_sources::{DEVICE_PLIST, xml};
use crate::{chmod, enrolled, judged, make_fifo};

#[test]
fn a_parent_that_users_cannot_enter_or_can_write_shadows() {
    let device = enrolled(&organisation(), Os::Linux);
    chmod(&device, "", 0o700);
    for (mode, verdict, codes) in [
        (0o750, "shadowed", &["unreadable-parent"][..]),
        (0o777, "shadowed", &["writable-parent"]),
        (0o1777, "compliant", &[]),
        (0o711, "compliant", &[]),
    ] {
        chmod(&device, "etc", mode);
        judged(&device, verdict, codes);
    }
}

#[test]
fn a_managed_preferences_directory_shadows_if_only_some_users_can_enter_it() {
    let device = enrolled(&organisation(), Os::Macos);
    let folder = DEVICE_PLIST.rsplit_once('/').unwrap().0;
    fs::create_dir(device.root.join(folder)).unwrap();
    chmod(&device, folder, 0o750);
    let said = judged(&device, "shadowed", &["unreadable-source"]);
    assert!(said.contains("Managed Preferences\""), "{said}");
}

#[test]
fn a_profile_that_no_user_can_read_is_a_warning_as_the_client_starts_without_it() {
    let device = enrolled(&organisation(), Os::Macos);
    device
        .root
        .write(DEVICE_PLIST, xml("<key>model</key><string>opus</string>"));
    chmod(&device, DEVICE_PLIST, 0o600);
    judged(&device, "compliant", &["unreadable-source"]);
    chmod(&device, DEVICE_PLIST, 0o640);
    judged(&device, "shadowed", &["unreadable-source"]);
}

#[test]
fn a_directory_in_which_users_can_create_a_profile_shadows() {
    let device = enrolled(&organisation(), Os::Macos);
    let directory = DEVICE_PLIST.rsplit_once('/').unwrap().0;
    fs::create_dir(device.root.join(directory)).unwrap();
    chmod(&device, directory, 0o777);
    judged(&device, "shadowed", &["writable-source"]);
}

#[test]
fn a_left_alone_drop_in_must_be_a_file_that_users_read_and_do_not_write() {
    let device = enrolled(&organisation(), Os::Linux);
    device.root.write(VENDOR, "{}");
    chmod(&device, VENDOR, 0o600);
    judged(&device, "compliant", &["unreadable-source"]);
    chmod(&device, VENDOR, 0o666);
    judged(&device, "shadowed", &["writable-source"]);
    fs::remove_file(device.root.join(VENDOR)).unwrap();
    make_fifo(&device, VENDOR);
    judged(&device, "shadowed", &["unreadable-source"]);
}

#[test]
fn the_administrators_link_is_followed_within_the_root() {
    let device = enrolled(&organisation(), Os::Linux);
    symlink("/opt/../../../opt/vendor.json", device.root.join(VENDOR)).unwrap();
    judged(&device, "compliant", &[]);
    device
        .root
        .write("opt/vendor.json", r#"{"allowManagedHooksOnly": false}"#);
    judged(&device, "shadowed", &["drop-in-override"]);

    fs::remove_file(device.root.join("opt/vendor.json")).unwrap();
    symlink("vendor.json", device.root.join("opt/vendor.json")).unwrap();
    judged(&device, "compliant", &[]);
}

#[test]
fn nothing_in_a_home_is_followed_waited_on_or_read_without_bound() {
    let organisation = organisation();
    let device = enrolled(&organisation, Os::Linux);
    let policy = r#"{"model": "opus"}"#;
    let outside = Folder::with(&[("remote-settings.json", policy)]);
    device.root.write("srv/remote-settings.json", policy);
    for home in ["a/.claude", "b", "c"] {
        fs::create_dir_all(device.root.join("home").join(home)).unwrap();
    }
    symlink(
        "../../../srv/remote-settings.json",
        device.root.join("home/a/.claude/remote-settings.json"),
    )
    .unwrap();
    symlink("../../srv", device.root.join("home/b/.claude")).unwrap();
    symlink(outside.path(), device.root.join("home/c/.claude")).unwrap();
    make_fifo(&device, "home/d/.claude/remote-settings.json");
    make_fifo(&device, "home/e/.claude");
    make_fifo(&device, "home/e/.local/share/claude/versions");
    device.root.write("home/f/.claude/remote-settings.json", "");
    let huge = fs::File::create(device.root.join("home/f/.claude/remote-settings.json"));
    huge.unwrap().set_len(1 << 36).unwrap();

    judged(&device, "compliant", &[]);
    assert_eq!(device.sync()["changed"], false);
}

#[test]
fn a_home_is_found_through_passwd_unless_it_is_on_a_network() {
    let device = enrolled(&organisation(), Os::Linux);
    device
        .root
        .write("etc/passwd", "dev:x:1000:1000::/data/dev:/bin/sh\n");
    device.root.write(
        "data/dev/.claude/remote-settings.json",
        r#"{"model": "opus"}"#,
    );
    judged(&device, "compliant", &["remote-settings"]);
    device.root.write(
        "proc/self/mounts",
        "files.example.com:/ /data nfs4 rw 0 0\n",
    );
    judged(&device, "compliant", &[]);
}

#[test]
fn a_file_system_that_a_user_has_mounted_in_their_home_is_not_entered() {
    let device = enrolled(&organisation(), Os::Linux);
    let settings = "home/a dev/.claude/remote-settings.json";
    device.root.write(settings, r#"{"model": "opus"}"#);
    judged(&device, "compliant", &["remote-settings"]);
    let mount = r"sshfs /home/a\040dev/.claude fuse.sshfs rw,allow_other 0 0";
    device.root.write("proc/self/mounts", mount);
    judged(&device, "compliant", &[]);
}
