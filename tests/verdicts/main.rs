//! Whether an installed policy is in force, and how MDMs are told.

#[cfg(unix)]
mod access;
mod bypasses;
mod drop_ins;
mod exceptions;
mod facts;
mod mdm;
#[cfg(unix)]
mod needs;
#[cfg(unix)]
mod other_clients;
mod precedence;
mod stronger_sources;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use policyseal_shared::wire::{self, Enrol, Enrolled};
use policyseal_shared::{DeviceId, Group, Os};
use policyseal_tests::forge::Forge;
use policyseal_tests::impostor::{Impostor, reply};
use policyseal_tests::{DENY_CURL, Device, Organisation};
use serde_json::Value;

/// An organisation whose release has these settings and other files.
fn publishing(settings: &Value, others: &[(&str, &str)]) -> Organisation {
    let settings = settings.to_string();
    Organisation::with(&[&[("managed-settings.json", &*settings)], others].concat())
}

fn enrolled(organisation: &Organisation, os: Os) -> Device {
    let device = Device::blank_on(os);
    device.enroll(&organisation.token(&[])).succeeds();
    device
}

/// Enrols with a server that keeps every request, and whose one assignment lasts for `lifetime`.
fn enrol_with_impostor(device: &Device, lifetime: Duration) -> Impostor {
    let server = Impostor::listen();
    let forge = Arc::new(Mutex::new(Forge::new(&server.url)));
    let (signer, offer) = (forge.clone(), Mutex::new(None));
    server.behave(
        &forge.lock().unwrap().authority,
        Arc::new(move |request, out| {
            let (mut forge, mut offer) = (signer.lock().unwrap(), offer.lock().unwrap());
            match request.route() {
                wire::ROOTS => reply(out, 200, &serde_json::to_vec(&forge.roots)?),
                wire::ENROL => {
                    let key = serde_json::from_slice::<Enrol>(&request.body)?.key;
                    let (device, group) = (DeviceId::of(&key).unwrap(), Group::default());
                    let mut draft = forge.draft(
                        1,
                        device,
                        &[("claude-code/managed-settings.json", DENY_CURL)],
                    );
                    draft.assignment.expires = jiff::Timestamp::now() + lifetime;
                    *offer = Some(forge.sign(&draft).to_bytes());
                    reply(out, 200, &serde_json::to_vec(&Enrolled { device, group })?)
                }
                wire::UPDATE => match offer.take() {
                    Some(offer) => reply(out, 200, &offer),
                    None => reply(out, 304, b""),
                },
                _ => reply(out, 204, b""),
            }
        }),
    );
    let token = forge.lock().unwrap().token();
    device.enroll(&token).succeeds();
    server
}

/// Asserts the verdict and every finding's code, and returns the findings as text.
#[track_caller]
fn judged(device: &Device, verdict: &str, codes: &[&str]) -> String {
    let outcome = device.run(["verify", "--format", "json"]);
    let result = outcome.exits(i32::from(verdict != "compliant")).json();
    let findings = result["findings"].as_array().unwrap().iter();
    let mut found: Vec<_> = findings
        .map(|finding| finding["code"].as_str().unwrap())
        .collect();
    found.retain(|&code| code != "left-alone" && code != "unsigned");
    assert_eq!(
        (result["verdict"].as_str().unwrap(), &found[..]),
        (verdict, codes),
        "{result:#}"
    );
    result["findings"].to_string()
}

#[cfg(unix)]
fn chmod(device: &Device, path: &str, mode: u32) {
    let permissions = std::os::unix::fs::PermissionsExt::from_mode(mode);
    std::fs::set_permissions(device.root.join(path), permissions).unwrap();
}

#[cfg(unix)]
fn install_program(device: &Device, path: &str, contents: &str) {
    device.root.write(path, contents);
    chmod(device, path, 0o755);
}

#[cfg(unix)]
fn make_fifo(device: &Device, path: &str) {
    let path = device.root.join(path);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    policyseal_tests::Program::other("mkfifo")
        .args([path])
        .run()
        .succeeds();
}
