//! Random policies and calls, decided by the rule engine and by the real client.
//!
//! POLICYSEAL_TEST_SEEDS, such as `100..150`, tries other policies than the usual ones.

mod calls;
mod policies;

use std::collections::BTreeMap;

use fastrand::Rng;
use policyseal::sandbox::claude_code::{Client, Outcome};
use policyseal::sandbox::{HOME, PROJECT};
use policyseal_shared::clients::claude_code::merge::Node;
use policyseal_shared::clients::claude_code::rules::{
    Call, Decision, Place, Scope, Settings, Skill,
};
use policyseal_tests::{Folder, real_client, seeds};
use serde_json::Value;

use self::calls::Kind;
use self::policies::SKILLS;
use crate::recorded::Anywhere;

const CALLS_PER_POLICY: usize = 40;

#[derive(Debug, Default)]
struct Counts {
    compared: usize,
    unknown: usize,
}

#[test]
#[ignore = "needs Claude Code and bubblewrap"]
fn the_engine_never_contradicts_the_real_client() {
    let skills = SKILLS.map(|(path, text)| Skill::parse(path, text).unwrap());
    let mut counts = BTreeMap::<Kind, Counts>::new();
    let mut mismatches = Vec::new();
    for seed in seeds(0..12) {
        let rng = &mut Rng::with_seed(seed);
        let scopes = policies::generate_scopes(rng);
        let calls = Vec::from_iter((0..CALLS_PER_POLICY).map(|it| calls::generate_call(rng, it)));
        let (mut client, _policy) = start_client(&scopes, calls.iter().map(|(_, call)| call));

        let [managed, project, user] = scopes.each_ref().map(|json| Node::new(json, &Anywhere));
        let settings = Settings::new(&[
            (Scope::Managed, &managed),
            (Scope::Project, &project),
            (Scope::User, &user),
        ])
        .with_skills(&skills);
        for (kind, call) in &calls {
            let expected = match client.call(call).unwrap() {
                Outcome::Allowed => Decision::Allow,
                Outcome::Asked => Decision::Ask,
                Outcome::Denied | Outcome::Unavailable => Decision::Deny,
                Outcome::Undecided(reason) => {
                    println!("seed {seed}: the client did not decide {call}: {reason}");
                    continue;
                }
            };
            let actual = settings.explain(call, &Place::new(PROJECT, HOME), None);
            let counts = counts.entry(*kind).or_default();
            counts.compared += 1;
            if actual.decision == Decision::Unknown {
                counts.unknown += 1;
                println!(
                    "seed {seed}: {expected} for {:?}; unknown: {:?}",
                    call.to_string(),
                    actual.reason
                );
            } else if actual.decision != expected {
                let [managed, project, user] = &scopes;
                mismatches.push(format!(
                    "seed {seed}: the client says {expected} to {call}\n{actual}\n  policy {managed} {project} {user}"
                ));
            }
        }
    }
    println!("{counts:?}, {} wrong", mismatches.len());
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
    let compared: usize = counts.values().map(|counts| counts.compared).sum();
    let unknown: usize = counts.values().map(|counts| counts.unknown).sum();
    assert!(compared > 30 && unknown * 100 <= compared * 5);
}

/// The client, and the managed directory that must outlive it.
fn start_client<'a>(
    [managed, project, user]: &[Value; 3],
    calls: impl Iterator<Item = &'a Call>,
) -> (Client, Folder) {
    let files = SKILLS.map(|(path, text)| (format!("policy/{path}"), text.to_owned()));
    let mut files = Vec::from_iter(
        files
            .iter()
            .map(|(path, text)| (path.as_str(), text.clone())),
    );
    files.push(("policy/managed-settings.json", managed.to_string()));
    let policy = Folder::with(&files);
    let setup = real_client(&policy.join("policy")).serving(calls);
    let setup = setup.project_settings(project).unwrap();
    let setup = setup.user_settings(user).unwrap();
    for file in "README.md package.json .env src/a.ts docs/a.md secrets/a".split(' ') {
        let path = format!("{PROJECT}/{file}");
        setup.sandbox.write(&path, "text\n").unwrap();
    }
    let notes = format!("{HOME}/notes/a.md");
    setup.sandbox.write(&notes, "text\n").unwrap();
    (setup.start().unwrap(), policy)
}

/// One of the choices that `¦` separates.
fn pick(rng: &mut Rng, choices: &'static str) -> &'static str {
    rng.choice(choices.split('¦').map(str::trim).collect::<Vec<_>>())
        .unwrap()
}
