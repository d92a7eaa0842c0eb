use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};
use policyseal_shared::exit::{Exit, InputError, Refusal};
use policyseal_shared::refuse;
use policyseal_shared::text::printable;
use serde::Serialize;

use crate::api::DeviceRecord;
use crate::commands::listing::Listing;
use crate::evidence::inventory::{self, Coverage, Inventory, LONGEST_FILE, Pairing, SkippedRow};
use crate::html::{count, number};
use crate::spreadsheet::cell;
use crate::{output, time};

#[derive(Serialize)]
struct Reconciled {
    counts: BTreeMap<Coverage, u64>,
    machines: Vec<Pairing>,
    skipped_rows: Vec<SkippedRow>,
}

pub fn read(path: &Path, heading: Option<&str>) -> Result<Inventory> {
    let (mut bytes, name) = (Vec::new(), path.display());
    let read =
        File::open(path).and_then(|file| file.take(LONGEST_FILE + 1).read_to_end(&mut bytes));
    if read
        .map_err(InputError)
        .with_context(|| format!("cannot read {name}"))? as u64
        > LONGEST_FILE
    {
        refuse!("{name} is past the limit of 256 MiB; export fewer columns");
    }
    let parsed = inventory::read(&bytes, heading);
    Ok(parsed.map_err(|why| Refusal(format!("cannot use {name}: {why}")))?)
}

pub fn show(file: Inventory, devices: Vec<DeviceRecord>, listing: Listing) -> Result<Exit> {
    let Inventory {
        machines,
        skipped_rows,
    } = file;
    for SkippedRow { line, text } in &skipped_rows {
        let text = printable(text);
        output::note(format_args!(
            "Skipped line {line}, which is not a machine: {text:.100}"
        ));
    }
    let (machines, mut counts) = (inventory::reconcile(machines, devices), BTreeMap::new());
    for machine in &machines {
        *counts.entry(machine.status).or_default() += 1;
    }
    let result = Reconciled {
        counts,
        machines,
        skipped_rows,
    };
    listing.show(&result, &result.machines, |it| it.text(listing.limit()))?;
    let is_covered = !result.counts.keys().any(|status| status.is_missing());
    Ok(Exit::success_if(is_covered))
}

impl Reconciled {
    fn text(&self, limit: usize) -> String {
        let of = |status| self.counts.get(&status).copied().unwrap_or(0);
        let listed = self.machines.len() as u64 - of(Coverage::Unlisted);
        let mut text = format!(
            "The inventory has {}: {} reporting",
            count(listed, "machine"),
            number(of(Coverage::Reporting)),
        );
        for (status, words) in [
            (Coverage::NeverEnrolled, "never enrolled"),
            (Coverage::Ended, "revoked or aged out"),
            (Coverage::Silent, "silent"),
            (Coverage::NoSerial, "with no serial number"),
        ] {
            if of(status) > 0 {
                text += &format!(", {} {words}", number(of(status)));
            }
        }
        text += ".";
        if let unlisted @ 1.. = of(Coverage::Unlisted) {
            text += &format!(" It lacks {} here.", count(unlisted, "enrolled device"));
        }

        let shown = self
            .machines
            .iter()
            .filter(|it| it.status != Coverage::Reporting);
        let row = |it: &Pairing| {
            let device = it.device.as_ref();
            [
                it.status.to_string(),
                cell(it.serial.as_ref()),
                cell(it.name.as_ref().or(device.map(|it| &it.hostname))),
                cell(device.map(|it| it.id)),
                cell(device.map(|it| time::show(it.last_seen))),
            ]
        };
        let header = ["STATUS", "SERIAL", "NAME", "DEVICE", "LAST SEEN"];
        let table = output::table(header, shown.clone().take(limit).map(row));
        match shown.count() {
            0 => text,
            rows if rows <= limit => format!("{table}\n\n{text}"),
            _ => format!("{table}\n… and more, which --format csv lists.\n\n{text}"),
        }
    }
}
