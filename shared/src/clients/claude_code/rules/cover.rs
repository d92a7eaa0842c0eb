//! Finds, among thousands of rules, one that matches all that a given rule does.
//!
//! A rule can cover another only if its literal text occurs in the other's. So each is filed
//! under its rarest three letters, and only those filed under letters of the other are tried.

use std::collections::BTreeSet;

use super::Rule;
use crate::clients::claude_code::catalogue::CATALOGUE;

/// Each rule comes with a `T`, such as where it is written.
pub struct Index<'a, 'r, T> {
    buckets: Vec<Vec<&'r (Rule<'a>, T)>>,
    /// Rules with too little literal text to be filed.
    unfiled: Vec<&'r (Rule<'a>, T)>,
}

impl<'a, 'r, T> Index<'a, 'r, T> {
    /// `lookups` is how often it will be asked: for a few, filing costs more than it saves.
    pub fn new(rules: &'r [(Rule<'a>, T)], lookups: usize) -> Self {
        // A rule that may have holes in it covers nothing for certain.
        let exemptions = rules.iter().filter(|(rule, _)| rule.is_exemption());
        let exempting = BTreeSet::from_iter(exemptions.map(|(rule, _)| (rule.list, rule.tool)));
        let rules = Vec::from_iter(rules.iter().filter(|(rule, _)| {
            !(exempting.contains(&(rule.list, rule.tool)) && rule.is_liftable())
        }));
        if lookups.min(rules.len()) < 8 {
            return Self {
                buckets: Vec::new(),
                unfiled: rules,
            };
        }
        let size = rules.len() * 4 + 1;
        let mut counts = vec![0_u32; size];
        for gram in rules.iter().flat_map(|(rule, _)| literal_grams(rule)) {
            counts
                .get_mut(gram % size)
                .into_iter()
                .for_each(|count| *count += 1);
        }
        let mut index = Self {
            buckets: vec![Vec::new(); size],
            unfiled: Vec::new(),
        };
        for placed in rules {
            let slots = literal_grams(&placed.0).map(|gram| gram % size);
            let rarest = slots.min_by_key(|&slot| counts.get(slot));
            let bucket = rarest.and_then(|slot| index.buckets.get_mut(slot));
            bucket.unwrap_or(&mut index.unfiled).push(placed);
        }
        index
    }

    pub fn covering(&self, narrow: &Rule) -> Option<&'r (Rule<'a>, T)> {
        let texts = [narrow.text, current_name(narrow)]
            .into_iter()
            .filter(|_| !self.buckets.is_empty());
        let buckets = texts
            .flat_map(grams)
            .filter_map(|gram| self.buckets.get(gram % self.buckets.len()));
        let mut candidates = self.unfiled.iter().chain(buckets.flatten());
        candidates.find(|(wide, _)| wide.covers(narrow)).copied()
    }
}

fn literal_grams<'a>(rule: &Rule<'a>) -> impl Iterator<Item = usize> + use<'a> {
    let text = rule.specifier.unwrap_or_else(|| current_name(rule));
    // What follows a bracket may be a class of characters.
    let text = text.split('[').next().unwrap_or(text);
    text.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c))
        .flat_map(grams)
}

fn current_name<'a>(rule: &Rule<'a>) -> &'a str {
    CATALOGUE
        .tools
        .renamed
        .get(rule.tool)
        .map_or(rule.tool, String::as_str)
}

fn grams(text: &str) -> impl Iterator<Item = usize> {
    let number = |sum: usize, byte: &u8| sum * 131 + usize::from(byte.to_ascii_lowercase());
    text.as_bytes()
        .windows(3)
        .map(move |gram| gram.iter().fold(0, number))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::clients::claude_code::rules::List;

    const RULE: &str = "Bash\\((git|npm|\\*)( push| run|  run| \\*){0,2}(:\\*|\\*)?\\)\
        |Read\\((\\./|~/|//)?(src|Src|\\*\\*)(/lib|/\\*\\*|/\\.env|/\\*\\.pem){0,2}\\)\
        |WebFetch\\(domain:(\\*\\.|api\\.)?(one|One|two)\\.example\\.?\\)\
        |mcp__(docs|wiki)(__\\*|__get)?|Task|Agent\\(Explore\\)";

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 64, ..Config::default() })]

        #[test]
        fn the_index_finds_a_cover_whenever_trying_every_rule_does(
            texts in prop::collection::vec(RULE, 30),
        ) {
            let parsed = texts.iter().filter_map(|text| Rule::parse(text, List::Deny).ok());
            let rules: Vec<_> = parsed.map(|rule| (rule, ())).collect();
            let (wide, narrow) = rules.split_at(10);
            let index = Index::new(wide, usize::MAX);
            for (rule, _) in narrow {
                let is_covered = wide.iter().any(|(wide, _)| wide.covers(rule));
                prop_assert_eq!(index.covering(rule).is_some(), is_covered, "{}", rule.text);
            }
        }
    }
}
