//! Charts, as inline SVG. Colours come from classes, since the page allows no inline style.

use std::collections::BTreeMap;
use std::fmt::Write as _;

use jiff::Timestamp;
use maud::{Html, html};

use crate::api::{Day, Period, Standing};
use crate::html::number;
use crate::time;

/// How many devices have each verdict.
#[derive(Clone, Default)]
pub struct Tally(pub BTreeMap<Standing, u64>);

impl Tally {
    pub fn add(&mut self, verdict: Standing, devices: u64) {
        *self.0.entry(verdict).or_default() += devices;
    }

    pub fn of(&self, verdict: Standing) -> u64 {
        self.0.get(&verdict).copied().unwrap_or(0)
    }

    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }

    /// The share that is compliant, in tenths of a percent. It rounds down: 100% means all.
    pub fn permille(&self) -> Option<u64> {
        (self.of(Standing::Compliant) * 1000).checked_div(self.total())
    }

    pub fn compliance(&self) -> String {
        match self.permille() {
            None => "–".into(),
            Some(1000) => "100%".into(),
            Some(it) => format!("{}.{}%", it / 10, it % 10),
        }
    }

    fn in_words(&self) -> String {
        let part =
            |(verdict, &devices): (&Standing, &u64)| format!("{} {verdict}", number(devices));
        Vec::from_iter(self.0.iter().map(part)).join(", ")
    }

    /// Each verdict, with where its share starts and how wide it is, as percentages.
    fn shares(&self) -> impl Iterator<Item = (Standing, f64, f64)> {
        let (total, mut before) = (self.total(), 0);
        self.0.iter().map(move |(&verdict, &devices)| {
            let start = percent(before, total);
            before += devices;
            (verdict, start, percent(devices, total))
        })
    }
}

pub fn ring(tally: &Tally) -> Html {
    html! {
        svg.ring viewBox="0 0 120 120" role="img" aria-label=(tally.in_words()) {
            @for (verdict, start, width) in tally.shares() {
                circle.(verdict) cx="60" cy="60" r="54" pathLength="100" transform="rotate(-90 60 60)"
                    stroke-dasharray=(format!("{width:.2} 100"))
                    stroke-dashoffset=(format!("{:.2}", -start)) {}
            }
            text.figure x="60" y="62" { (tally.compliance()) }
            text x="60" y="77" { "compliant" }
        }
    }
}

pub fn bar(tally: &Tally) -> Html {
    html! {
        svg.bar role="img" {
            title { (tally.in_words()) }
            @for (verdict, start, width) in tally.shares() {
                rect.(verdict) x=(share(start)) width=(share(width)) height="100%" {}
            }
        }
    }
}

/// How many of `devices` hold a release, out of those that are `offered` it.
pub fn progress(updated: u64, offered: u64, devices: u64) -> Html {
    html! {
        svg.bar.info aria-hidden="true" {
            rect.faint width=(share(percent(offered, devices))) height="100%" {}
            rect width=(share(percent(updated, devices))) height="100%" {}
        }
    }
}

/// One device's verdict between two times. `periods` are newest first.
pub fn strip(periods: &[Period], from: Timestamp, to: Timestamp) -> Html {
    let seconds = |at: Timestamp| at.clamp(from, to).duration_since(from).as_secs();
    let place = |at| percent(seconds(at).unsigned_abs(), seconds(to).unsigned_abs());
    let ends = [to].into_iter().chain(periods.iter().map(|it| it.from));
    html! {
        svg.bar.thick role="img" aria-label="The device's verdict over time" {
            @for (period, end) in periods.iter().zip(ends).filter(|(_, end)| *end > from) {
                @let start = place(period.from);
                rect.(period.verdict) x=(share(start)) width=(share((place(end) - start).max(0.0))) height="100%" {
                    title { (period.verdict) " from " (time::show(period.from)) }
                }
            }
        }
    }
}

/// Above, the share that was compliant at the end of each day. Below, how many were not, and why.
pub fn trend(days: &[Day]) -> Html {
    let tallies = Vec::from_iter(days.iter().map(|day| Tally(day.verdicts.clone())));
    let column = |index: usize| percent(index as u64, days.len() as u64);
    let step = days.len().div_ceil(6).max(1);
    html! {
        svg.trend role="img" aria-label="Compliance at the end of each day" {
            svg y="10" height="124" { (compliance(&tallies)) }
            svg y="172" height="64" { (exceptions(&tallies)) }
            text y="162" { "Devices not compliant" }
            @for (index, day) in days.iter().enumerate().rev().step_by(step) {
                @let is_last = index + 1 == days.len();
                text x=(share(if is_last { 100.0 } else { column(index).midpoint(column(index + 1)) }))
                    y="254" text-anchor=(if is_last { "end" } else { "middle" }) {
                    (day.day.strftime("%-d %b"))
                }
            }
            @for (index, (day, tally)) in days.iter().zip(&tallies).enumerate() {
                rect.day x=(share(column(index))) width=(share(column(1))) y="10" height="226" {
                    title { (day.day) ": " (tally.compliance()) "\n" (tally.in_words()) }
                }
            }
        }
    }
}

fn compliance(tallies: &[Tally]) -> Html {
    let lowest = tallies.iter().filter_map(Tally::permille).min();
    let floor = (lowest.unwrap_or(0).saturating_sub(10) / 100 * 100).min(900);
    let (mut line, mut area) = (String::new(), String::new());
    let points = Vec::from_iter(tallies.iter().map(Tally::permille).enumerate());
    // A day with no devices has no share, and breaks the line.
    for run in points.split(|(_, permille)| permille.is_none()) {
        let (Some((first, _)), Some((last, _))) = (run.first(), run.last()) else {
            continue;
        };
        let mut path = String::new();
        for (index, permille) in run {
            let y = 100.0 - percent(permille.unwrap_or(floor) - floor, 1000 - floor);
            if index == first {
                let _ = write!(path, "M{first} {y:.1}");
            }
            let _ = write!(path, "L{index}.5 {y:.1}");
        }
        let _ = write!(line, "{path}h.5");
        let _ = write!(area, "{path}H{}V100H{first}z", last + 1);
    }
    let labels = [1000, (1000 + floor) / 2, floor].map(|it| format!("{}%", it / 10));
    let paths = html! { path.compliant.faint d=(area) {} path.compliant.line d=(line) {} };
    plot(tallies.len(), &labels, paths)
}

fn exceptions(tallies: &[Tally]) -> Html {
    let others = |it: &Tally| it.total() - it.of(Standing::Compliant);
    let most = tallies.iter().map(others).max().unwrap_or(0).max(1);
    let top = most.next_multiple_of(10_u64.pow(most.ilog10()));
    let mut paths = BTreeMap::<Standing, String>::new();
    for (index, tally) in tallies.iter().enumerate() {
        let mut base = 100.0;
        for (&verdict, &devices) in tally.0.iter().rev() {
            if verdict != Standing::Compliant {
                let (path, height) = (paths.entry(verdict).or_default(), percent(devices, top));
                let _ = write!(path, "M{index}.1 {base:.1}h.8v-{height:.1}h-.8z");
                base -= height;
            }
        }
    }
    let paths = html! { @for (verdict, path) in paths { path.(verdict) d=(path) {} } };
    plot(tallies.len(), &[number(top), "0".into()], paths)
}

/// `paths` have a unit for each day across, and 100 down. They stretch, and the labels do not.
fn plot(days: usize, labels: &[String], paths: Html) -> Html {
    html! {
        @for (index, label) in labels.iter().enumerate() {
            @let y = share(percent(index as u64, labels.len() as u64 - 1));
            line x2="100%" y1=(y) y2=(y) {}
            text x="-8" y=(y) dy="4" text-anchor="end" { (label) }
        }
        svg viewBox={ "0 0 " (days) " 100" } preserveAspectRatio="none" { (paths) }
    }
}

fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

fn share(percent: f64) -> String {
    format!("{percent:.2}%")
}
