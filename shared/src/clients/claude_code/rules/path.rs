//! The specifier of a Read or Edit rule: an anchor, then a gitignore pattern.

use std::collections::BTreeSet;

use fast_glob::glob_match;

use super::List;

const WILD: [char; 4] = ['*', '?', '[', '\\'];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Anchor {
    /// `//path`
    Root,
    /// `~/path`
    Home,
    /// `/path`: a folder that depends on which settings hold the rule.
    Settings,
    /// `path` or `./path`
    Cwd,
}

pub struct PathPattern {
    pub anchor: Anchor,
    /// `!path` exempts what an earlier rule of its list matched.
    pub is_exemption: bool,
    glob: String,
}

impl PathPattern {
    pub fn new(specifier: &str, list: List) -> Self {
        let exempted = specifier
            .strip_prefix('!')
            .or(specifier.strip_prefix("./!"));
        let anchors = [
            ("//", Anchor::Root),
            ("~/", Anchor::Home),
            ("/", Anchor::Settings),
            ("./", Anchor::Cwd),
        ];
        let anchored = |(mark, anchor)| Some((anchor, specifier.strip_prefix(mark)?));
        let anchored = anchors
            .into_iter()
            .find_map(anchored)
            .filter(|_| exempted.is_none());
        let (anchor, rest) = anchored.unwrap_or((Anchor::Cwd, exempted.unwrap_or(specifier)));
        // `secrets/**` is that folder: here alone if it allows, and otherwise at any depth.
        let folder = rest.strip_suffix("/**");
        let is_pinned = anchor != Anchor::Cwd || folder.is_some() && list == List::Allow;
        let mut glob = format!(
            "{}{}",
            if is_pinned { "/" } else { "" },
            folder.unwrap_or(rest)
        );
        while glob.contains("//") {
            glob = glob.replace("//", "/");
        }
        Self {
            anchor,
            is_exemption: exempted.is_some(),
            glob: glob.to_lowercase(),
        }
    }

    /// Whether it matches a path from its anchor, or a folder on the way there.
    pub fn matches(&self, relative: &str) -> bool {
        !self.depths(relative).is_empty()
    }

    /// Which names of the path, counted from 0, end something that it matches.
    pub fn depths(&self, relative: &str) -> Vec<usize> {
        let glob = self.glob.trim_end();
        // `a/**/` takes in the folder itself.
        let names = glob.strip_suffix("/**/").unwrap_or(glob).trim_matches('/');
        let names = for_the_matcher(names).filter(|it| !it.is_empty() && !relative.is_empty());
        let Some(names) = names else {
            return Vec::new();
        };
        let depth = if self.floats() { "/**/" } else { "/" };
        let path = format!("/{}", relative.to_lowercase());
        let [pattern, path] = a_byte_for_each_letter([format!("{depth}{names}"), path]);
        let ends = (1..path.len()).filter(|&at| path.get(at) == Some(&b'/'));
        let ends = ends.chain((!glob.ends_with('/')).then_some(path.len()));
        let matches = |end| path.get(..end).is_some_and(|it| glob_match(&pattern, it));
        let depths = ends.enumerate().filter(|&(_, end)| matches(end));
        depths.map(|(depth, _)| depth).collect()
    }

    /// Whether an exemption can take anything from it.
    pub fn is_liftable(&self) -> bool {
        self.anchor == Anchor::Cwd && !self.is_exemption
    }

    /// Whether both can match the same file or folder. It goes by their last names, so only
    /// `false` is certain.
    pub fn may_meet(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|pattern| {
            let glob = pattern.glob.trim_end().trim_end_matches('/');
            glob.rsplit('/').next().unwrap_or_default()
        });
        let admits = |glob: &str, name: &str| {
            name.contains(WILD) || Self::new(&format!("/{glob}"), List::Deny).matches(name)
        };
        admits(own, other) && admits(other, own)
    }

    /// Whether this exemption takes back every path that `earlier` matches. Only `true` is certain.
    pub fn cancels(&self, earlier: &Self) -> bool {
        let [own_glob, earlier_glob] = [self, earlier].map(|it| it.glob.trim_start_matches("**/"));
        // A `*` in the text of `earlier` is matched only by a `*` in this pattern.
        let text = earlier_glob.trim_matches('/');
        let last_depth = text.matches('/').count();
        let matches_text = !own_glob.contains(['?', '['])
            && (!text.contains("**") || !own_glob.contains('/'))
            && self.depths(text).contains(&last_depth);
        (self.floats() || !earlier.floats()) && (own_glob == earlier_glob || matches_text)
    }

    /// Whether this matches every path that `other` does, as far as their texts show.
    pub fn covers(&self, other: &Self) -> bool {
        let is_everything = self.glob.trim_start_matches('/') == "**";
        if self.is_exemption || other.is_exemption || self.anchor != other.anchor {
            return is_everything && self.anchor == Anchor::Root;
        }
        let names = other.glob.trim_start_matches('/').split('/');
        let stem: Vec<_> = names.take_while(|name| !name.contains(WILD)).collect();
        is_everything
            || self.glob == other.glob
            || (self.floats() || !other.floats()) && self.matches(&stem.join("/"))
    }

    /// Whether it matches at any depth.
    fn floats(&self) -> bool {
        let glob = self.glob.trim_end_matches('/');
        !glob.contains('/') || glob.trim_start_matches('/').starts_with("**/")
    }
}

/// Spells the client's pattern so that the matcher reads it alike. `None` matches nothing.
fn for_the_matcher(names: &str) -> Option<String> {
    // A last `*` is wild even if it is escaped.
    let names = match names.strip_suffix(r"\*") {
        Some(rest) if !rest.ends_with('\\') => format!("{rest}*"),
        _ => names.to_owned(),
    };
    let (mut spelt, mut letters) = (String::new(), names.chars().peekable());
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => spelt.extend([letter].into_iter().chain(letters.next())),
            '*' => {
                let extra_count = std::iter::from_fn(|| letters.next_if_eq(&'*')).count();
                let is_whole_name = (spelt.is_empty() || spelt.ends_with('/'))
                    && letters.peek().is_none_or(|&next| next == '/');
                // Within a name, several stars are only one.
                spelt.push_str(if is_whole_name && extra_count == 1 {
                    "**"
                } else {
                    "*"
                });
            }
            // The client has no `{a,b}`.
            '{' => spelt.push_str(r"\{"),
            '[' => spelt.push_str(&translate_class(&mut letters)?),
            _ => spelt.push(letter),
        }
    }
    Some(spelt)
}

/// Translates a character class, from after its `[`. `None` matches nothing.
fn translate_class(letters: &mut impl Iterator<Item = char>) -> Option<String> {
    let mut members = String::new();
    loop {
        match letters.next()? {
            ']' => break,
            '\\' => members.extend(['\\', letters.next()?]),
            member => members.push(member),
        }
    }
    // The client has no `[]a]` and no `[!a]`.
    let escape = if matches!(members.chars().next()?, '!' | '^') {
        "\\"
    } else {
        ""
    };
    let mut ranges = members.as_bytes().array_windows();
    let spans_slash = ranges.any(|&[low, dash, high]| dash == b'-' && (low..=high).contains(&b'/'));
    // The client's classes can match a `/`, and the matcher's cannot.
    Some(match spans_slash || members.contains('/') {
        true => format!("{{[{escape}{members}],/}}"),
        false => format!("[{escape}{members}]"),
    })
}

/// `?` and `[ab]` stand for one unit of UTF-16, and the matcher knows only bytes. So the units
/// beyond ASCII are numbered in order, unless a byte has no room for so many.
fn a_byte_for_each_letter(texts: [String; 2]) -> [Vec<u8>; 2] {
    let units = texts.iter().flat_map(|text| text.encode_utf16());
    let mut foreign = BTreeSet::new();
    foreign.extend(units.filter(|&unit| unit >= 128));
    if foreign.is_empty() || foreign.len() > 128 {
        return texts.map(String::into_bytes);
    }
    let byte = |unit: u16| match unit < 128 {
        true => unit as u8,
        false => 128 + foreign.range(..unit).count() as u8,
    };
    texts.map(|text| text.encode_utf16().map(byte).collect())
}
