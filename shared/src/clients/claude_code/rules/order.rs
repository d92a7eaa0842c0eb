//! The order of a list counts only for exemptions, which act on the rules before them.

use std::collections::HashMap;

use super::{List, Rule};

/// Whether an exemption that both lists have has moved behind a rule that it can take paths out of.
pub fn exempts_more<'a>(
    before: impl IntoIterator<Item = &'a str>,
    after: impl IntoIterator<Item = &'a str>,
) -> bool {
    let places = HashMap::<_, _>::from_iter(before.into_iter().zip(0..));
    let placed = |text| Some((*places.get(text)?, Rule::parse(text, List::Deny).ok()?));
    let mut latest = 0;
    after.into_iter().filter_map(placed).any(|(place, rule)| {
        if rule.is_liftable() {
            latest = place.max(latest);
        }
        rule.is_exemption() && place < latest
    })
}
