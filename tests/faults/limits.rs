//! Each stated limit, under a cap on memory and on processor time: far past it a refusal costs
//! little, and at it the job is done. The caps leave room for an unoptimised build.

use std::fs::File;
use std::sync::Arc;

use policyseal_shared::tuf::Document;
use policyseal_shared::wire::parcel_head;
use policyseal_tests::forge::Forge;
use policyseal_tests::impostor::{Impostor, reply};
use policyseal_tests::{DENY_CURL, Device, Folder, Organisation, Program};
use serde_json::json;

const SETTINGS: &str = "managed-settings.json";
const CONFIG: &str = "policyseal.toml";
const MIB: u64 = 1 << 20;

fn capped(Program(program): Program, mebibytes: u64, seconds: u64) -> Program {
    let caps = format!("ulimit -d {}; ulimit -t {seconds}", mebibytes << 10);
    let mut shell = Program::other("sh")
        .args(["-ec", &format!(r#"{caps}; exec "$0" "$@""#)])
        .args([program.get_program()])
        .args(program.get_args());
    for (name, value) in program.get_envs() {
        match value {
            Some(value) => shell.0.env(name, value),
            None => shell.0.env_remove(name),
        };
    }
    // Each thread's stack counts, and so would the gibibyte of addresses that mimalloc sets aside.
    shell
        .env("MIMALLOC_ARENA_RESERVE", "32MiB")
        .env("RAYON_NUM_THREADS", "2")
        .env("TOKIO_WORKER_THREADS", "2")
}

#[track_caller]
fn assert_refused(policy: &Folder, limit: &str) {
    let check = Program::policyseal().args(["check", policy.arg()]);
    capped(check, 128, 10).run().exits(1).says(limit);
}

/// It takes no room on the disk.
fn hollow(folder: &Folder, name: &str, length: u64) {
    folder.write(name, "");
    let file = File::options().write(true).open(folder.join(name));
    file.unwrap().set_len(length).unwrap();
}

fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|number| line(number) + "\n").collect()
}

/// Groups that each have a layer of their own, with `file` in it.
fn with_layers(count: usize, file: impl Fn(&Folder, &str)) -> Folder {
    let groups = lines(count, |n| format!("[groups.g{n}]\nlayers = ['l{n}']"));
    let policy = Folder::with(&[(CONFIG, &*groups), (SETTINGS, DENY_CURL)]);
    (0..count).for_each(|n| file(&policy, &format!("layers/l{n}")));
    policy
}

/// Takes `policy` from the folder to a compliant device.
#[track_caller]
fn deliver(policy: &Folder, group: &str, [desk, server, agent]: [u64; 3]) -> Device {
    let (mut organisation, device) = (Organisation::created(), Device::blank());
    organisation.start_as(capped(organisation.serve(), server, 60));
    let publish = ["publish", policy.arg(), "-m", "At the limit"];
    let publish = organisation.policyseal().args(publish);
    capped(publish, desk, 60).run().succeeds();
    let token = organisation.token(&["--group", group]);
    let enroll = device.agent().args(["enroll", "--token-file", "-"]);
    capped(enroll, agent, 60).run_with_input(&token).succeeds();
    let verify = device.agent().args(["verify"]);
    capped(verify, agent, 60).run().succeeds();
    device
}

#[test]
fn a_huge_file_is_refused_unread() {
    for name in [SETTINGS, CONFIG, "managed-mcp.json", "a.md", "bin/tool"] {
        let policy = Folder::with(&[("CLAUDE.md", "@a.md"), ("a.md", "A")]);
        hollow(&policy, name, 64 << 30);
        assert_refused(&policy, " MiB");
    }
    let large = |policy: &Folder, layer: &str| hollow(policy, &format!("{layer}/bin/a"), 250 * MIB);
    assert_refused(&with_layers(9, large), "2 GiB");
}

#[test]
fn endless_nesting_is_refused() {
    let nested = "[".repeat(200_000);
    assert_refused(&Folder::with(&[(SETTINGS, &nested)]), "64");
    assert_refused(&Folder::with(&[(CONFIG, format!("a = {nested}"))]), "depth");
    let skill = format!("---\nname: a\nlist:\n{}a\n---\n", "- ".repeat(100_000));
    let skill = Folder::with(&[(".claude/skills/a/SKILL.md", skill)]);
    assert_refused(&skill, "limit");
}

#[test]
fn imports_go_32_deep_however_often_they_meet() {
    let chain = |depth: usize| {
        let policy = Folder::with(&[("CLAUDE.md", "@1.md\n")]);
        for level in 1..depth {
            let next = format!("@{}.md\n", level + 1);
            policy.write(&format!("{level}.md"), next.repeat(10));
        }
        policy.write(&format!("{depth}.md"), "The end.\n");
        policy
    };
    let deepest = chain(32);
    let check = Program::policyseal().args(["check", deepest.arg()]);
    capped(check, 128, 10).run().succeeds();
    assert_refused(&chain(33), "32");
}

#[test]
fn imports_that_add_up_to_gigabytes_are_refused() {
    let policy = Folder::with(&[("text.json", "a".repeat(15 << 20))]);
    for number in 0..1_000 {
        policy.write(&format!(".claude/rules/{number}.md"), "@../../text.json\n");
    }
    let check = Program::policyseal().args(["check", policy.arg()]);
    capped(check, 1024, 60).run().exits(1).says("256 MiB");
}

#[test]
#[ignore = "needs half a minute"]
fn layers_that_merge_into_more_than_a_release_are_refused() {
    let policy = with_layers(1_000, |policy, layer| {
        policy.write(&format!("{layer}/CLAUDE.md"), layer);
    });
    policy.write("CLAUDE.md", "a".repeat(15 << 20));
    let check = Program::policyseal().args(["check", policy.arg()]);
    capped(check, 512, 120).run().exits(1).says("2 GiB");
}

#[test]
fn a_path_of_512_bytes_is_installed_and_a_longer_one_refused() {
    let named = |length: usize| {
        let folders = format!("bin/{0}/{0}/", "a".repeat(200));
        let left = length - "claude-code/".len() - folders.len();
        Folder::with(&[(&(folders + &"b".repeat(left)), "#!/bin/sh\n")])
    };
    deliver(&named(512), "default", [128; 3]);
    assert_refused(&named(513), "512");
}

#[test]
fn settings_of_2_mib_are_delivered() {
    let rules = (0..100_000).map(|number| format!("Bash(t{number:05} *)"));
    let settings = json!({"permissions": {"deny": Vec::from_iter(rules)}});
    let policy = Folder::with(&[(SETTINGS, settings.to_string())]);
    let device = deliver(&policy, "default", [256, 128, 128]);
    assert!(device.read(SETTINGS).len() > 1_600_000);
}

#[test]
fn a_thousand_groups_with_bundles_of_their_own_are_delivered() {
    let policy = with_layers(1_000, |policy, layer| {
        let text = format!("{layer} is in {{{{managed_dir}}}}.");
        policy.write(&format!("{layer}/CLAUDE.md"), text);
    });
    let device = deliver(&policy, "g999", [256, 256, 128]);
    assert!(device.read("CLAUDE.md").starts_with("layers/l999"));
    policy.write(CONFIG, lines(50_000, |n| format!("[groups.g{n}]")));
    assert_refused(&policy, "1,000");
}

#[test]
#[ignore = "needs half a minute"]
fn a_bundle_of_10_000_files_and_256_mib_is_delivered() {
    let policy = Folder::empty();
    for number in 1..10_000 {
        let name = format!("bin/{}/{number}", number / 100);
        policy.write(&name, format!("{number:1024}"));
    }
    hollow(&policy, "bin/large", 256 * MIB - 9_999 * 1024);
    let device = deliver(&policy, "default", [1024, 2048, 640]);
    assert_eq!(device.installed().len(), 10_000);
}

/// Whoever answers at the server's address, or hands over a bundle, needs no key for this.
#[test]
fn metadata_that_would_swell_in_memory_is_refused_before_it_is_parsed() {
    let objects = r#"{"":0},"#.repeat(2_000_000);
    let root = format!(r#"{{"signatures":[],"signed":{{"_type":"root","a":[{objects}0]}}}}"#);
    for roots in [
        format!("[{root}]"),
        format!("[{}0]", "0,".repeat(7_000_000)),
    ] {
        let (server, device) = (Impostor::listen(), Device::blank());
        let (forge, body) = (Forge::new(&server.url), roots.clone());
        let answer = move |_: &_, out: &mut dyn std::io::Write| reply(out, 200, body.as_bytes());
        server.behave(&forge.authority, Arc::new(answer));
        let enroll = device.agent().args(["enroll", "--token-file", "-"]);
        let enrolled = capped(enroll, 128, 10).run_with_input(&forge.token());
        enrolled.exits(3).says("500,000");

        let header = Document::parse(format!(r#"{{"roots":{roots}}}"#).as_bytes());
        let bundle = Folder::with(&[("bundle", parcel_head(&header.unwrap(), 0))]);
        let (path, trust) = (bundle.arg_for("bundle"), forge.fingerprint().to_string());
        let apply = device.agent().args(["apply", &path, "--trust", &trust]);
        capped(apply, 128, 10).run().exits(1).says("500,000");
    }
}

#[test]
fn an_endless_token_or_bundle_is_refused() {
    let (device, trust) = (Device::blank(), "0".repeat(64));
    let commands: [&[&str]; 2] = [
        &["enroll", "--token-file", "/dev/zero"],
        &["apply", "/dev/zero", "--trust", &trust],
    ];
    for command in commands {
        capped(device.agent().args(command), 128, 10).run().exits(1);
    }
}
