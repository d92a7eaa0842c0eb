//! How far an auditor can rely on the evidence, and for what.

use maud::{Html, html};

use super::Facts;
use crate::evidence::records::{DEVICES, LOG};
use crate::html::{number, table, text};

/// What is shown, the SOC 2 criteria, the controls of ISO 27001's Annex A, and where.
#[rustfmt::skip]
const CONTROLS: [[&str; 4]; 9] = [
    ["A defined baseline for each group and system", "CC7.1", "A.8.9", "Section 1; bundles.csv, files.csv"],
    ["Every change, with its reason, rollout and any rollback", "CC8.1", "A.8.32", "Section 1, the appendix; releases.csv, diffs/"],
    ["Approval by someone other than the author", "CC8.1", "A.5.3, A.8.32", "Section 1; releases.csv"],
    ["Exceptions, each with an author and a reason", "CC8.1", "A.8.9", "Section 2; exceptions.csv"],
    ["The baseline in force on each machine, on any day", "CC7.1", "A.8.1, A.8.9", "Section 3; history.csv, days.csv"],
    ["Drift detected, corrected and logged", "CC7.1, CC7.2", "A.8.9, A.8.15", "Section 4; events.csv, log.csv"],
    ["Who could sign, publish and enrol", "CC6.1, CC6.2", "A.8.2, A.8.24", "Section 5; keys.csv, users.csv, tokens.csv"],
    ["Every machine that was out of compliance, with its cause and dates", "CC7.1, CC7.2", "A.8.9, A.8.16", "Section 3; noncompliance.csv, warnings.csv"],
    ["Changes of access, approval thresholds and device groups", "CC6.2, CC6.3", "A.5.18, A.8.15", "Section 6; log.csv"],
];
const FORMAT_1_CONTROL_COUNT: usize = 7;

#[rustfmt::skip]
const FILES: [(&str, &str); 16] = [
    (LOG, "Every entry of the audit log, from the first, whatever the period"),
    (DEVICES, "Each change of each device, with its signed report"),
    ("tables/releases.csv", "Each release in force during the period"),
    ("tables/bundles.csv", "The manifest that each release gives each group and system"),
    ("tables/files.csv", "The files of each manifest, enforced or advisory. They are under records/files/ by hash"),
    ("tables/exceptions.csv", "Each exception of each release"),
    ("tables/devices.csv", "Each device at the end of the period, and since when it has had its verdict, unless that is from before the period"),
    ("tables/history.csv", "Each state of each device, from and until when"),
    ("tables/noncompliance.csv", "Each interval in which a device was not compliant, with its cause"),
    ("tables/warnings.csv", "Each interval in which a device had a warning"),
    ("tables/days.csv", "Devices by verdict at the end of each day"),
    ("tables/events.csv", "Each event that was reported during the period"),
    ("tables/keys.csv", "Each key that was valid during the period"),
    ("tables/users.csv", "Each role that a user held or was invited to"),
    ("tables/tokens.csv", "Each enrolment token that was neither expired nor revoked"),
    ("tables/log.csv", "The entries of the period"),
];

pub fn words(Facts { trusted, log, .. }: &Facts) -> Html {
    let vouched = number(log.vouched_through);
    let rows = html! {
        tr {
            td { "Keyholders' signatures" }
            td { "The keys. Each release's files, author, approvers, reason and order. That entries 1 to " (vouched) " of the log have not changed since." }
            td { "Only as many keys as must sign. The server holds none of them." }
        }
        tr {
            td { "A device's word" }
            td { "Its verdict, release, host name, serial number and events. Each report is signed by the device." }
            td { "A local administrator of that device." }
        }
        tr {
            td { "The server's word" }
            td {
                "The log's times and actors, and its entries after " (vouched) ". That each device is a real machine, and was checking in between its reports. "
                "That no report, and no newer release or root, is left out."
            }
            td { "Whoever controls the server. Verifying against an earlier export shows what they have changed since." }
        }
        tr {
            td { "Nothing here" }
            td { "That every machine is enrolled. " code { "policyseal devices --inventory" } " reconciles the devices with an MDM's list." }
            td {}
        }
    };
    html! {
        (table(&["Source", "Vouches for", "Who could falsify it"], rows))
        p {
            "This page and the tables are made from the records beside them. To check the records and make both again, "
            "confirm the fingerprint with a holder of a root key, and run:"
        }
        pre.command { "policyseal audit verify FILE --trust " (trusted.seal.organisation) }
    }
}

pub fn controls(Facts { trusted, .. }: &Facts) -> Html {
    let row_count = if trusted.seal.is_format_1() {
        FORMAT_1_CONTROL_COUNT
    } else {
        CONTROLS.len()
    };
    let rows = html! { @for row in CONTROLS.iter().take(row_count) { tr { @for cell in row { td { (cell) } } } } };
    html! {
        p { "Where to look for each. Whether a control is met is for the auditor to judge." }
        div.controls { (table(&["Evidence of", "SOC 2", "ISO 27001:2022", "Where"], rows)) }
    }
}

pub fn contents(Facts { rows, log, .. }: &Facts) -> Html {
    let files = html! {
        @for (name, what) in FILES { @if let Some(&row_count) = rows.get(name) { tr {
            td { code { (name) } }
            td { (number(row_count)) }
            td { (what) }
        } } }
    };
    html! {
        (table(&["File", "Rows", "Holds"], files))
        @if !log.actions.is_empty() {
            p.muted {
                "The period's log entries, by action: "
                @for (index, (action, count)) in log.actions.iter().enumerate() {
                    @if index > 0 { ", " } (text(action)) " " (number(*count))
                }
                "."
            }
        }
    }
}
