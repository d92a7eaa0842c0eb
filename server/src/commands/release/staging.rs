//! The options of `publish` that plan a rollout.

use jiff::SignedDuration;
use policyseal_shared::Group;

use crate::api::Plan;
use crate::time;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Rollout", group = clap::ArgGroup::new("staged").multiple(true))]
pub struct Staging {
    /// Reach these percentages of devices in turn, such as 5,25,100
    #[arg(long, value_name = "PERCENTS", value_parser = Stages::parse, group = "staged")]
    rollout: Option<Stages>,
    /// Begin with a stage of these groups alone, such as it,security
    #[arg(long, value_name = "GROUPS", value_delimiter = ',', group = "staged")]
    first: Vec<Group>,
    /// Advance a stage once half of its devices are still compliant after this long, such as 2h [default: wait for `rollout promote`]
    #[arg(long, value_name = "DURATION", value_parser = time::parse_duration, requires = "staged")]
    bake: Option<SignedDuration>,
    /// Halt when more than this percentage of a stage's devices fail
    #[arg(long, value_name = "PERCENT", default_value = "2", value_parser = percent)]
    max_failures: u8,
}

/// Those before 100%, which is always the last.
#[derive(Clone)]
struct Stages(Vec<u8>);

impl Staging {
    pub fn plan(self) -> Plan {
        let groups_alone = (!self.first.is_empty()).then_some(0);
        let stages = self.rollout.into_iter().flat_map(|stages| stages.0);
        Plan {
            stages: groups_alone.into_iter().chain(stages).collect(),
            first: self.first.into_iter().collect(),
            bake_seconds: self.bake.map(|bake| bake.as_secs().unsigned_abs()),
            tolerance: self.max_failures,
        }
    }
}

impl Stages {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let stages: Result<Vec<_>, _> = text.split(',').map(percent).collect();
        match stages {
            Ok(stages) if stages.is_sorted_by(|a, b| a < b) && !stages.contains(&0) => {
                Ok(Self(stages.into_iter().filter(|&it| it < 100).collect()))
            }
            _ => Err(
                "expected rising percentages from 1 to 100, such as 5,25,100; name groups with --first",
            ),
        }
    }
}

fn percent(text: &str) -> Result<u8, &'static str> {
    let number = text.trim().trim_end_matches('%').parse().ok();
    number
        .filter(|&it| it <= 100)
        .ok_or("expected a whole percentage, up to 100")
}
