//! The corners of path patterns, by the rule engine and by the real client.

use policyseal::sandbox::claude_code::Outcome;
use policyseal::sandbox::{HOME, PROJECT};
use policyseal_shared::clients::claude_code::merge::Node;
use policyseal_shared::clients::claude_code::rules::{Call, Decision, Place, Scope, Settings};
use policyseal_tests::{Folder, real_client};
use serde_json::{Value, json};

use crate::recorded::Anywhere;

/// A pattern, the files that it matches, and some that it does not. No two have a file in common,
/// except that `!` exempts from the one before.
const CASES: &[(&str, &[&str], &[&str])] = &[
    ("a?.txt", &["a1.txt", "deep/a2.txt"], &["a.txt", "a/.txt"]),
    ("b[0-4x].txt", &["b3.txt", "bx.txt"], &["b5.txt"]),
    ("c[!1].txt", &["c1.txt", "c!.txt"], &["c2.txt"]),
    ("d[^1].txt", &["d1.txt", "d^.txt"], &["d2.txt"]),
    ("e{1,2}.txt", &["e{1,2}.txt"], &["e1.txt"]),
    ("f[1.txt", &[], &["f[1.txt", "f1.txt"]),
    ("g/", &["g/1", "deep/g/1"], &["other/g"]),
    ("h/1", &["h/1"], &["deep/h/1"]),
    ("i/*", &["i/1", "i/deep/1"], &["deep/i/1"]),
    ("j/**/1", &["j/1", "j/deep/er/1"], &["j/deep/21"]),
    ("k**1", &["k1", "k-1"], &["k/1"]),
    ("**/l/*/*1", &["l/l/deep/21"], &["l/21"]),
    ("m*1*2/3", &["m2112/3"], &["m1/2/3"]),
    ("n!", &["n!"], &["n"]),
    ("Ö.txt", &["ö.txt"], &["o.txt"]),
    ("p?.txt", &["pé.txt"], &[]),
    ("q[éè].txt", &["qé.txt"], &["qa.txt", "qê.txt"]),
    ("r[0-9]", &["r1"], &[]),
    ("!r2", &[], &["r2"]),
    ("./!r3", &[], &["r3", "!r3"]),
    ("s[à-ê]", &["sè"], &["së"]),
    ("t**/**/1", &["t2/1"], &["t1"]),
    ("u/***/1", &["u/a/1"], &["u/1", "u/a/b/1"]),
    ("v[]a]", &[], &["va", "v]"]),
    ("w?.t", &[], &["w😀.t"]),
    ("w??.u", &["w😀.u"], &[]),
    (r"x\{1,2\}", &["x{1,2}"], &["x1"]),
    ("y/**/", &["y/1", "y/deep/1"], &["deep/y/1"]),
    (r"z\*", &["z*", "za"], &[]),
    ("0a", &["0a/1", "0a/2"], &[]),
    ("!0a/2", &[], &[]),
    ("0b/**", &[], &["0b/1"]),
    ("!0b", &[], &[]),
    ("*.0c", &["0d/1.0c"], &[]),
    ("!0d", &[], &[]),
    ("1a[/x]b", &["1a/b", "1axb"], &["1a.b"]),
    ("1c[.-0]d", &["1c/d", "1c.d"], &["1cxd"]),
];

fn settings() -> Value {
    let deny = CASES.iter().map(|(pattern, ..)| format!("Read({pattern})"));
    json!({"permissions": {"deny": Vec::from_iter(deny)}})
}

/// Each file, the call that reads it, and whether that is denied.
fn reads() -> impl Iterator<Item = (&'static str, Call, bool)> {
    CASES.iter().flat_map(|(_, matched, others)| {
        matched.iter().chain(*others).map(|file| {
            let call = format!("Read({PROJECT}/{file})").parse().unwrap();
            (*file, call, matched.contains(file))
        })
    })
}

fn assert_decided_by(mut denies: impl FnMut(&Call) -> bool) {
    let wrong = reads().filter(|(_, call, is_denied)| denies(call) != *is_denied);
    assert_eq!(Vec::from_iter(wrong.map(|(file, ..)| file)), [""; 0]);
}

#[test]
fn the_engine_reads_them_as_the_table_does() {
    let node = Node::new(&settings(), &Anywhere);
    let settings = Settings::new(&[(Scope::Managed, &node)]);
    let place = Place::new(PROJECT, HOME);
    assert_decided_by(|call| settings.explain(call, &place, None).decision == Decision::Deny);
}

#[test]
#[ignore = "needs Claude Code and bubblewrap"]
fn the_real_client_reads_them_as_the_table_does() {
    let folder = Folder::with(&[("policy/managed-settings.json", settings().to_string())]);
    let setup = real_client(&folder.join("policy"));
    for (file, ..) in reads() {
        let path = format!("{PROJECT}/{file}");
        setup.sandbox.write(&path, "text\n").unwrap();
    }
    let mut client = setup.start().unwrap();
    assert_decided_by(|call| matches!(client.call(call).unwrap(), Outcome::Denied));
}
