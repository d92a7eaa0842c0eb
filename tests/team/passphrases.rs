//! Root keys under a passphrase.

use policyseal_tests::{Folder, Organisation, POLICY, Program};

use crate::support::{Colleague, assert_takes};
#[cfg(target_os = "linux")]
use crate::terminal::Terminal;

const PASSPHRASE: &str = "correct hörse battery";
const VARIABLE: &str = "POLICYSEAL_PASSPHRASE";
const PROFILE: &str = "home/default";
const ROOT_KEY: &str = "home/default/root.key";

fn is_encrypted(pem: &str) -> bool {
    pem.starts_with("-----BEGIN ENCRYPTED PRIVATE KEY-----") && !pem.contains("BEGIN PRIVATE KEY")
}

fn build_command(organisation: &Organisation, line: &str) -> Program {
    let mut program = organisation.policyseal().args(line.split(' '));
    program.0.current_dir(organisation.folder.path());
    program
}

fn build_init_command(directory: &Folder) -> Program {
    let init = ["init", "--url", "https://127.0.0.1:1", "--data"];
    let program = Program::policyseal().env("POLICYSEAL_HOME", directory.join("home"));
    program.args(init).args([directory.join("data")])
}

#[track_caller]
fn assert_root_keys_are_encrypted(organisation: &Organisation, expected_count: usize) {
    let mut files = organisation.folder.files(PROFILE);
    files.retain(|name, _| name.starts_with("root.key"));
    assert_eq!(files.len(), expected_count);
    for (name, contents) in files {
        assert!(is_encrypted(str::from_utf8(&contents).unwrap()), "{name}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn init_at_a_terminal_encrypts_the_root_key_and_never_shows_the_passphrase() {
    let directory = Folder::empty();
    let transcript = Terminal::spawn(build_init_command(&directory))
        .type_passphrase("New passphrase", "")
        .type_passphrase("New passphrase", PASSPHRASE)
        .type_passphrase("Repeat", "mistyped")
        .type_passphrase("New passphrase", PASSPHRASE)
        .type_passphrase("Repeat", PASSPHRASE)
        .assert_exit_status(0);
    assert!(transcript.contains("differ") && !transcript.contains(PASSPHRASE));
    assert!(is_encrypted(&directory.read(ROOT_KEY)));

    let declined = Folder::empty();
    let init = build_init_command(&declined).args(["--no-passphrase"]);
    Terminal::spawn(init).assert_exit_status(0);
    assert!(!is_encrypted(&declined.read(ROOT_KEY)));
}

#[test]
#[cfg(target_os = "linux")]
fn at_a_terminal_only_signing_a_root_asks_and_every_new_root_key_is_encrypted() {
    let organisation = Organisation::with(POLICY);
    let spawn = |line| Terminal::spawn(build_command(&organisation, line));
    for line in ["keys encrypt", "keys new root"] {
        spawn(line)
            .type_passphrase("New passphrase", PASSPHRASE)
            .type_passphrase("Repeat", PASSPHRASE)
            .assert_exit_status(0);
    }
    assert!(spawn("keys list").assert_exit_status(0).contains("(here)"));
    spawn("keys renew release --yes").assert_exit_status(0);
    spawn("keys rotate root --yes")
        .type_passphrase("Passphrase for", "mistyped")
        .type_passphrase("Passphrase for", PASSPHRASE)
        .type_passphrase("New passphrase", "second")
        .type_passphrase("Repeat", "second")
        .assert_exit_status(0);
    assert_root_keys_are_encrypted(&organisation, 3);
    spawn("keys renew root --yes")
        .type_passphrase("Passphrase for", "second")
        .assert_exit_status(0);
    assert_eq!(organisation.gets("keys list")["root"], 3);
}

#[test]
fn a_script_encrypts_with_a_file_or_a_variable_and_is_told_when_it_gives_neither() {
    let [from_variable, unencrypted, refused] = [(); 3].map(|()| Folder::empty());
    let init = build_init_command(&from_variable).env(VARIABLE, PASSPHRASE);
    init.run().succeeds();
    assert!(is_encrypted(&from_variable.read(ROOT_KEY)));
    let warned = build_init_command(&unencrypted).run().succeeds();
    warned.says("keys encrypt");
    let init = build_init_command(&refused).env(VARIABLE, "");
    init.run().exits(1).says("is empty");
    assert!(!refused.join("home").exists() && !refused.join("data").exists());
}

#[test]
fn an_existing_key_is_converted_and_then_signs_only_with_its_passphrase() {
    let organisation = Organisation::with(POLICY);
    let (device, directory) = (organisation.device(), &organisation.folder);
    let run_command = |line| build_command(&organisation, line).run();
    run_command("keys rotate root --algorithm p256").succeeds();
    run_command("keys encrypt")
        .exits(1)
        .says("--passphrase-file");
    directory.write("plain", PASSPHRASE);
    run_command("keys encrypt --passphrase-file plain").succeeds();
    assert_root_keys_are_encrypted(&organisation, 2);

    organisation.publishes("Two.\n", &[]).succeeds();
    run_command("keys rotate root")
        .exits(1)
        .says("is encrypted");
    directory.write("second", "second\n");
    let refused = run_command("keys rotate root --passphrase-file second");
    refused.exits(1).says("passphrase is wrong");
    assert_root_keys_are_encrypted(&organisation, 2);

    let text = format!("\u{feff}{PASSPHRASE}\r\n");
    let utf16 = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    directory.write("utf16", utf16);
    run_command("keys rotate root --passphrase-file utf16").succeeds();
    assert_root_keys_are_encrypted(&organisation, 3);
    let listed = organisation.gets("keys list");
    assert_eq!(listed["keys"][0]["algorithm"], "p256");

    run_command("keys encrypt --passphrase-file plain --new-passphrase-file second").succeeds();
    run_command("keys renew root --passphrase-file plain").exits(1);
    run_command("keys renew root --passphrase-file second").succeeds();
    assert_takes(&device, 2, "Two.\n");
}

#[test]
#[ignore = "needs openssl"]
fn openssl_decrypts_a_root_key_and_a_key_that_openssl_encrypted_signs() {
    let organisation = Organisation::with(POLICY);
    let run_openssl = |line: String| {
        let mut program = Program::other("openssl").args(line.split(' '));
        program.0.current_dir(organisation.folder.path());
        program.env(VARIABLE, PASSPHRASE).run()
    };
    let run_command = |line: &str| {
        let program = build_command(&organisation, line).env(VARIABLE, PASSPHRASE);
        program.run().succeeds()
    };
    let decrypt = format!("pkey -in {ROOT_KEY} -passin env:{VARIABLE}");
    for algorithm in ["ed25519", "p256"] {
        run_command(&format!("keys rotate root --algorithm {algorithm}"));
        let public_pem = run_openssl(format!("{decrypt} -pubout")).succeeds().stdout;
        let body = public_pem.lines().filter(|line| !line.starts_with('-'));
        let listed = organisation.gets("keys list");
        assert_eq!(listed["keys"][0]["public_key"], String::from_iter(body));
        run_openssl(format!("pkey -in {ROOT_KEY} -passin pass:wrong")).exits(1);

        let encrypted = run_openssl(format!("{decrypt} -aes256 -passout env:{VARIABLE}"));
        organisation
            .folder
            .write(ROOT_KEY, encrypted.succeeds().stdout);
        organisation.publishes(algorithm, &[]).succeeds();
        run_command("keys renew root");
    }
    assert_eq!(
        organisation
            .folder
            .files(PROFILE)
            .keys()
            .filter(|it| it.starts_with("root.key"))
            .count(),
        3
    );
}
