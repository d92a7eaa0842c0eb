use std::collections::BTreeMap;

use anyhow::Result;
use jiff::civil::Date;
use policyseal_shared::{Group, Os};
use serde::Serialize;

use crate::admin::Remote;
use crate::api::{self, CensusQuery, Count, Day, Standing, TrendQuery, WarningCount};
use crate::commands::fleet::with_query;
use crate::output::{self, Output};

/// Count the devices by verdict and by warning, now or on past days
#[derive(clap::Args)]
pub struct Counting {
    /// Give a row to each group, or to each system
    #[arg(long, value_enum, default_value_t = By::Group)]
    by: By,
    /// As they stood at the end of this day in UTC, such as 2026-12-31
    #[arg(long, value_name = "DATE", value_parser = past_day)]
    at: Option<Date>,
    /// Give a row to each of the last N days instead
    #[arg(long, value_name = "N", conflicts_with_all = ["by", "at"], value_parser = clap::value_parser!(u16).range(1..))]
    days: Option<u16>,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum By {
    Group,
    Os,
}

#[derive(Default, Serialize)]
struct Counts {
    /// By the name of a group, a system or a day.
    counts: BTreeMap<String, BTreeMap<Standing, u64>>,
    /// Absent with `--days`, and for a day that has been pruned.
    #[serde(flatten)]
    warnings: Option<Warnings>,
}

#[derive(Serialize)]
struct Warnings {
    /// Devices with any warning, by the same names as the counts.
    devices_with_warnings: BTreeMap<String, u64>,
    /// Devices by warning code.
    warnings: BTreeMap<String, u64>,
}

impl Counting {
    pub fn run(self, remote: &Remote) -> Result<()> {
        let counts = match self.days {
            Some(days) => fetch_trend(remote, days)?,
            None => self.fetch_counts(remote)?,
        };
        Ok(self.output.show(&counts, Counts::text)?)
    }

    fn fetch_counts(&self, remote: &Remote) -> Result<Counts> {
        let query = CensusQuery { day: self.at };
        let get_row_name = |group: &Group, os: Os| match self.by {
            By::Group => group.to_string(),
            By::Os => os.to_string(),
        };
        let mut counts = BTreeMap::<_, BTreeMap<_, u64>>::new();
        for count in remote.get::<Vec<Count>>(&with_query(api::CENSUS, &query)?)? {
            let row = counts.entry(get_row_name(&count.group, count.os));
            *row.or_default().entry(count.verdict).or_default() += count.devices;
        }
        let warning_counts: Option<Vec<WarningCount>> =
            remote.get(&with_query(api::WARNINGS, &query)?)?;
        let Some(warning_counts) = warning_counts else {
            crate::output::note(
                "That day's warnings are not counted, since its device history has been pruned.",
            );
            return Ok(Counts {
                counts,
                warnings: None,
            });
        };
        let mut devices_with_warnings = BTreeMap::new();
        for count in &warning_counts {
            let row = devices_with_warnings.entry(get_row_name(&count.group, count.os));
            *row.or_default() += count.devices;
        }
        let warnings = Some(Warnings {
            devices_with_warnings,
            warnings: WarningCount::sum_by_code(&warning_counts),
        });
        Ok(Counts { counts, warnings })
    }
}

fn fetch_trend(remote: &Remote, days: u16) -> Result<Counts> {
    let query = TrendQuery {
        days,
        group: None,
        os: None,
    };
    let days: Vec<Day> = remote.get(&with_query(api::TREND, &query)?)?;
    let rows = days.into_iter().map(|it| (it.day.to_string(), it.verdicts));
    Ok(Counts {
        counts: rows.collect(),
        warnings: None,
    })
}

fn past_day(text: &str) -> Result<Date, &'static str> {
    let day: Date = text
        .parse()
        .map_err(|_| "write it as YEAR-MONTH-DAY, such as 2026-12-31")?;
    match day <= jiff::tz::Offset::UTC.to_datetime(crate::time::now()).date() {
        true => Ok(day),
        false => Err("that day has not begun in UTC"),
    }
}

impl Counts {
    fn text(&self) -> String {
        if self.counts.is_empty() {
            return "No devices.".into();
        }
        let row = |(name, verdicts): (&String, &BTreeMap<Standing, u64>)| {
            let total = verdicts.values().sum::<u64>().to_string();
            let counts = Standing::ENROLLED.map(|it| verdicts.get(&it).unwrap_or(&0).to_string());
            build_row(name.clone(), total, counts)
        };
        let titles = Standing::ENROLLED.map(|it| it.to_string().to_uppercase());
        let header = build_row(String::new(), "DEVICES".into(), titles);
        let header = header.each_ref().map(String::as_str);
        let table = output::table(header, self.counts.iter().map(row));
        match self.warnings.as_ref().filter(|it| !it.warnings.is_empty()) {
            Some(warnings) => format!("{table}\n\n{}", warnings.format_table()),
            None => table,
        }
    }
}

impl Warnings {
    fn format_table(&self) -> String {
        let total: u64 = self.devices_with_warnings.values().sum();
        let rows = (self.warnings.iter()).map(|(code, count)| [code.clone(), count.to_string()]);
        let total = ["any warning".into(), total.to_string()];
        output::table(["WARNING", "DEVICES"], rows.chain([total]))
    }
}

fn build_row(name: String, total: String, verdicts: [String; 8]) -> [String; 10] {
    let mut cells = [name, total].into_iter().chain(verdicts);
    std::array::from_fn(|_| cells.next().unwrap_or_default())
}
