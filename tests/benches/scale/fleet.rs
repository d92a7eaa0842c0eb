//! An organisation with a year behind it.

use jiff::{SignedDuration, Timestamp};
use policyseal_tests::{Folder, History, Organisation};

use super::Timings;

pub fn devices(devices: usize, timings: &mut Timings) {
    let history = History {
        devices,
        ..History::HUGE
    };
    let (organisation, scratch) = served(&history, timings);
    let listed = organisation.json(["devices", "--verdict", "compliant", "--limit", "1"]);
    timings.define("HOST", listed["devices"][0]["hostname"].as_str().unwrap());
    timings.define("ID", listed["devices"][0]["id"].as_str().unwrap());
    timings.pages(
        &organisation,
        &[
            "/v1/overview",
            "/v1/devices?limit=100",
            "/v1/devices?limit=100&search=nowhere",
            "/v1/devices/detail?limit=100&name=HOST",
            "/v1/devices/census",
            "/v1/devices/trend?days=365",
            "/v1/devices/traits",
            "/v1/rollout?awaited=true",
            "/v1/tokens",
            "/v1/audit?search=nowhere",
            "/v1/webhooks",
            "/console",
            "/console/devices",
            "/console/devices?verdict=shadowed&os=linux",
            "/console/devices?os=windows&group=security",
            "/console/devices?search=nowhere",
            "/console/devices/ID",
            "/console/devices.csv",
            "/console/audit",
            "/console/audit?from=2000-01-01&to=2100-01-01",
            "/console/audit.csv",
        ],
    );
    let next = history.policy(history.releases + 1);
    timings.define("DIR", next.arg());
    let serials = (0..devices).filter_map(|number| history.facts(number).serial);
    let serials = String::from_iter(serials.map(|serial| serial + "\n"));
    scratch.write("inventory.csv", format!("Serial Number\n{serials}"));
    timings.define("INVENTORY", scratch.arg_for("inventory.csv"));
    timings.commands(
        &organisation,
        &[
            "devices --limit 100",
            "devices --format json",
            "devices --format csv",
            "devices --unseen 30d",
            "devices --review",
            "devices --at LAST_MONTH",
            "devices --inventory INVENTORY",
            "devices show HOST",
            "devices count --days 365",
            "devices move HOST --group security",
            "devices revoke HOST",
            "token create",
            "token list",
            "diff DIR",
            "publish DIR -m Why --rollout 5,25,100",
            "rollout status",
            "rollout promote",
            "rollout pause",
            "rollout resume",
            "rollout abort",
        ],
    );
    keep_evidence(&organisation, timings);
}

pub fn releases(releases: usize, timings: &mut Timings) {
    let history = History {
        releases: releases as u64,
        days: 365,
        ..History::SMALL
    };
    let (organisation, _scratch) = served(&history, timings);
    timings.pages(
        &organisation,
        &[
            "/v1/releases",
            "/console/releases",
            "/console/releases/2",
            "/console/releases/2/files",
        ],
    );
    let next = history.policy(history.releases + 1);
    timings.define("DIR", next.arg());
    timings.commands(
        &organisation,
        &[
            "releases",
            "releases --limit 5000",
            "diff 1 2",
            "publish DIR -m Why",
            "rollback 1 -m Why",
            "export mirror --out MIRROR",
            "keys list",
            "keys renew release",
            "keys rotate online",
            "users invite someone --role auditor",
            "users list",
            "users remove someone",
            "proposals",
        ],
    );
    keep_evidence(&organisation, timings);
}

fn served(history: &History, timings: &mut Timings) -> (Organisation, Folder) {
    let (mut organisation, scratch) = (Organisation::created(), Folder::empty());
    history.write(organisation.folder.path(), None);
    timings.time("`serve`, until it listens", || {
        organisation.start();
        Ok(())
    });
    timings.define("FINGERPRINT", organisation.fingerprint());
    timings.define("DATA", organisation.folder.arg_for("data"));
    for (word, days) in [("LAST_MONTH", 30), ("THE_MONTH_BEFORE", 60)] {
        let then = Timestamp::now() - SignedDuration::from_hours(24 * days);
        timings.define(word, then.strftime("%F"));
    }
    for word in ["MIRROR", "MONTH", "EVIDENCE", "BACKUP", "NEW"] {
        timings.define(word, scratch.arg_for(word));
    }
    (organisation, scratch)
}

fn keep_evidence(organisation: &Organisation, timings: &mut Timings) {
    timings.commands(
        organisation,
        &[
            "audit log",
            "audit export --out MONTH --from THE_MONTH_BEFORE --to LAST_MONTH",
            "audit export --out EVIDENCE",
            "audit verify EVIDENCE --trust FINGERPRINT",
            "backup --data DATA --out BACKUP",
            "restore BACKUP --data NEW",
        ],
    );
}
