use super::*;

const ADMIN: Sid = Sid::ADMINISTRATORS;
const DEVELOPER: Sid = Sid::new(5, &[21, 1, 2, 3, 1001]);
const AUTHENTICATED: Sid = Sid::new(5, &[11]);
const TRUSTED_INSTALLER: Sid = Sid::new(5, &[80, 956_008_885, 3_418_522_649, 1, 2, 3]);
const MODIFY: u32 = 0x13_01bf;

fn allow(who: Sid, mask: u32) -> Entry {
    Entry {
        allows: true,
        is_conditional: false,
        flags: 0,
        mask,
        who,
    }
}

fn deny(who: Sid, mask: u32) -> Entry {
    Entry {
        allows: false,
        ..allow(who, mask)
    }
}

fn public_file(change: impl FnOnce(&mut Vec<Entry>)) -> Descriptor {
    let mut descriptor = Descriptor::wanted(ADMIN, Access::Public, false);
    change(descriptor.dacl.as_mut().unwrap());
    descriptor
}

fn flaw(descriptor: &Descriptor) -> Option<Flaw> {
    descriptor.flaw(ADMIN, Access::Public, false)
}

fn rights(descriptor: &Descriptor, is_folder: bool) -> (bool, bool) {
    let Rights { read, change, .. } = descriptor.users_rights(ADMIN, is_folder);
    (read, change)
}

#[rustfmt::skip]
const PRIVATE_FILE: &[u8] = &[
    1, 0, 0x04, 0x90, 72, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 20, 0, 0, 0,
    2, 0, 52, 0, 2, 0, 0, 0,
    0, 0, 20, 0, 0xff, 0x01, 0x1f, 0, 1, 1, 0, 0, 0, 0, 0, 5, 18, 0, 0, 0,
    0, 0, 24, 0, 0xff, 0x01, 0x1f, 0, 1, 2, 0, 0, 0, 0, 0, 5, 32, 0, 0, 0, 0x20, 2, 0, 0,
    1, 2, 0, 0, 0, 0, 0, 5, 32, 0, 0, 0, 0x20, 2, 0, 0,
];

#[test]
fn users_read_what_is_public_and_nothing_of_what_is_private() {
    let folder = Descriptor::wanted(ADMIN, Access::Public, true);
    assert_eq!(
        folder.to_sddl(),
        "O:S-1-5-32-544D:P(A;OICI;0x1f01ff;;;S-1-5-18)(A;OICI;0x1f01ff;;;S-1-5-32-544)\
         (A;OICI;0x1200a9;;;S-1-5-32-545)"
    );
    assert_eq!(rights(&folder, true), (true, false));
    let key = Descriptor::wanted(ADMIN, Access::Private, false);
    assert_eq!(rights(&key, false), (false, false));
}

#[test]
fn the_binary_form_is_read_and_a_cut_or_changed_one_does_no_harm() {
    let wanted = Descriptor::wanted(ADMIN, Access::Private, false);
    assert_eq!(Descriptor::parse(PRIVATE_FILE), Some(wanted));
    for at in 0..PRIVATE_FILE.len() {
        assert_eq!(Descriptor::parse(&PRIVATE_FILE[..at]), None);
        for byte in 0..=u8::MAX {
            let mut changed = PRIVATE_FILE.to_vec();
            changed[at] = byte;
            let _ = Descriptor::parse(&changed);
        }
    }
}

#[test]
fn any_other_list_is_drift_but_another_order_is_not() {
    assert_eq!(flaw(&public_file(|list| list.reverse())), None);
    let drifted = [
        public_file(|list| list.push(allow(DEVELOPER, MODIFY))),
        public_file(|list| list.insert(0, deny(DEVELOPER, READ_DATA))),
        public_file(|list| list.truncate(2)),
        public_file(|list| list[2].mask = MODIFY),
        public_file(|list| list[2].is_conditional = true),
        Descriptor {
            is_protected: false,
            ..public_file(|_| {})
        },
        Descriptor {
            dacl: None,
            ..public_file(|_| {})
        },
    ];
    for descriptor in drifted {
        assert_eq!(flaw(&descriptor), Some(Flaw::Permissions), "{descriptor:?}");
    }
}

#[test]
fn a_readable_key_is_drift() {
    let flaw = public_file(|_| {}).flaw(ADMIN, Access::Private, false);
    assert_eq!(flaw, Some(Flaw::Permissions));
}

#[test]
fn a_user_who_owns_a_file_can_change_it_whatever_its_list_says() {
    let owned_by = |owner| Descriptor {
        owner: Some(owner),
        ..public_file(|_| {})
    };
    assert_eq!(flaw(&owned_by(DEVELOPER)), Some(Flaw::Owner));
    assert_eq!(rights(&owned_by(DEVELOPER), false), (true, true));
    assert_eq!(flaw(&owned_by(Sid::SYSTEM)), None);
}

#[test]
fn the_owner_of_a_root_folder_stands_for_the_administrators() {
    let theirs = Descriptor::wanted(DEVELOPER, Access::Public, false);
    assert_eq!(theirs.flaw(DEVELOPER, Access::Public, false), None);
    assert!(!theirs.users_rights(DEVELOPER, false).change);
    assert_eq!(flaw(&theirs), Some(Flaw::Owner));
}

#[test]
fn the_system_drive_is_safe_although_users_can_add_folders_to_it() {
    let mut list = vec![
        allow(TRUSTED_INSTALLER, FULL_CONTROL),
        allow(Sid::new(3, &[0]), FULL_CONTROL),
        allow(Sid::USERS, READ_AND_RUN),
        allow(AUTHENTICATED, 0x4),
        Entry {
            flags: INHERITABLE | INHERIT_ONLY,
            ..allow(AUTHENTICATED, MODIFY)
        },
    ];
    let drive = |list: &[Entry]| Descriptor {
        owner: Some(TRUSTED_INSTALLER),
        is_protected: true,
        dacl: Some(list.into()),
    };
    assert_eq!(rights(&drive(&list), true), (true, false));
    list.push(allow(DEVELOPER, DELETE_CHILD));
    assert_eq!(rights(&drive(&list), true), (true, true));
}

#[test]
fn one_user_who_is_shut_out_or_let_in_counts() {
    let shut_out = public_file(|list| list.insert(0, deny(DEVELOPER, READ_DATA)));
    assert_eq!(rights(&shut_out, false), (false, false));
    let let_in = public_file(|list| list.push(allow(DEVELOPER, 0x4)));
    assert_eq!(rights(&let_in, false), (true, true));
    let only_one = public_file(|list| list[2].who = DEVELOPER);
    assert_eq!(rights(&only_one, false), (false, false));
    let open = Descriptor {
        dacl: None,
        ..public_file(|_| {})
    };
    assert_eq!(rights(&open, false), (true, true));
}

#[test]
fn stock_program_data_is_shared_although_users_can_replace_nothing_in_it() {
    let program_files = public_file(|_| {});
    assert!(!program_files.users_rights(ADMIN, true).is_shared);
    // (WD,AD,WEA,WA)
    let program_data = public_file(|list| list.push(allow(Sid::USERS, 0x116)));
    let rights = program_data.users_rights(ADMIN, true);
    assert!(rights.is_shared && !rights.change);
}

#[test]
fn a_file_that_one_user_can_read_is_not_admin_only() {
    let is_admin_only = |it: &Descriptor| it.users_rights(ADMIN, false).is_admin_only;
    assert!(is_admin_only(&public_file(|list| list.truncate(2))));
    assert!(!is_admin_only(&public_file(|list| list[2].who = DEVELOPER)));
}
