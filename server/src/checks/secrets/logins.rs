//! `USER:PASSWORD` and `KEY` in a URL's user information, or after `curl -u`.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

use super::value::{Kind, is_conventional_password, is_reference, looks_random};
use super::{Candidate, get_group};
use crate::checks::pattern;

/// How far from `-u` its command is searched for, in bytes.
const COMMAND_SEARCH_BYTES: usize = 1000;

/// A password ends at the last `@` of the authority. People also leave `/` in it unescaped.
static IN_URL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"://(?<user>[^\s/:"'?\#\\]*) (?: :(?<password>[^\s/"']* | [^\s@"':]{1,100}) )?
           @(?<host>\[[\w:]+\]|[\w.-]*)"#,
    )
});

static AFTER_OPTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"[\s`](?:-u\ +|--(?:proxy-)?user(?:\ +|=)) (?:\\?["'])?
           (?<user>[\w.@-]+):(?<password>[^\s"'\\`]*)"#,
    )
});

/// The programs in which `-u` is a login, and those in which it is something else.
static PROGRAM: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(?: (?<http>curl|wget) | docker|podman|nerdctl|buildah|kubectl|compose|chroot|sudo|git|rsync|date )
          (?:\.exe)?\s",
    )
});

/// A host on the developer's own machine, or a conventional service name in a Compose file.
static LOCAL_HOST: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?i: (?:[\w-]+\.)*localhost | 127(?:\.\d+){3} | 0\.0\.0\.0 | \[::1\] | host\.docker\.internal
              | db | database | postgres(?:ql)? | mysql | mariadb | mongo(?:db)? | redis | rabbitmq | minio )\.?$",
    )
});

pub(super) fn find_candidates(text: &str) -> impl Iterator<Item = Candidate> {
    let in_urls = IN_URL.captures_iter(text.as_bytes());
    let after_options = AFTER_OPTION.captures_iter(text.as_bytes());
    let logins = in_urls
        .filter_map(move |captures| parse_url_login(text, &captures))
        .chain(after_options.filter_map(move |captures| parse_option_login(text, &captures)));
    logins.flat_map(|login| {
        [login.find_key(), login.find_password()]
            .into_iter()
            .flatten()
    })
}

struct Login<'a> {
    user: (Range<usize>, &'a str),
    password: (Range<usize>, &'a str),
    /// The user is always an account's name, as in `ssh://`.
    has_account_name: bool,
    is_local: bool,
}

fn parse_url_login<'a>(text: &'a str, captures: &Captures<'a>) -> Option<Login<'a>> {
    let (_, host) = get_group(captures, "host")?;
    let password = get_group(captures, "password").unwrap_or_default();
    // In `https://host:8080/@scope`, the `@` is in the path.
    let is_path = match password.1.split_once('/') {
        Some(("", rest)) => rest.len() < 5,
        Some((port, rest)) => {
            let is_password =
                looks_random(password.1) || rest.ends_with(|c: char| c.is_ascii_digit());
            port.parse::<u16>().is_ok() || !is_password
        }
        None => false,
    };
    let scheme = text.get(..captures.get_match().start())?;
    let account_schemes = [
        "ssh", "sftp", "abfs", "abfss", "wasb", "wasbs", "docker", "oci",
    ];
    (!is_path).then_some(Login {
        user: get_group(captures, "user")?,
        password,
        has_account_name: account_schemes.iter().any(|it| scheme.ends_with(it)),
        is_local: LOCAL_HOST.is_match(host.as_bytes()),
    })
}

fn parse_option_login<'a>(text: &'a str, captures: &Captures<'a>) -> Option<Login<'a>> {
    let (user, mut password) = (
        get_group(captures, "user")?,
        get_group(captures, "password")?,
    );
    let [before, after] = split_command(text, captures.get_match().start());
    let program = PROGRAM.captures_iter(before.as_bytes()).last();
    let is_login = match program.map(|it| it.name("http").is_some()) {
        _ if password.1.starts_with("//") => false,
        Some(true) => true,
        Some(false) => looks_random(password.1) && !password.1.contains('/'),
        None => !is_group_or_address(user.1, password.1),
    };
    if password.1.len() < 8 {
        password = Default::default();
    }
    let urls = before
        .split("://")
        .skip(1)
        .chain(after.split("://").skip(1));
    let mut hosts = urls.filter_map(|url| url.split([':', '/', ' ', '"', '\'', '`']).next());
    is_login.then_some(Login {
        user,
        password,
        has_account_name: false,
        is_local: hosts.any(|host| LOCAL_HOST.is_match(host.as_bytes())),
    })
}

/// The command around `offset`, with its continuation lines: up to `offset`, and after it.
fn split_command(text: &str, offset: usize) -> [&str; 2] {
    let start = text.floor_char_boundary(offset.saturating_sub(COMMAND_SEARCH_BYTES));
    let end = text.floor_char_boundary(offset + COMMAND_SEARCH_BYTES);
    let window = text.get(start..end).unwrap_or_default();
    let ends_command = |index: &usize| {
        let line = window.get(..*index).unwrap_or_default();
        !line.trim_end_matches('\r').ends_with('\\')
    };
    let line_ends = window.match_indices('\n').map(|(index, _)| index);
    let (mut first, middle, mut last) = (0, offset - start + 1, window.len());
    for index in line_ends.filter(ends_command) {
        match index < middle {
            true => first = index,
            false => last = last.min(index),
        }
    }
    [first..middle, middle..last].map(|range| window.get(range).unwrap_or_default())
}

/// Whether `left:right` is a user and a group, or a host and a port or path.
fn is_group_or_address(left: &str, right: &str) -> bool {
    static GROUP: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^(?: [a-z_-]*(?:group|grp|users|ers|data|staff)s? | \d+/.* | [a-z_.-]*/[\w./-]* )[.,;)]?$",
        )
    });
    let is_numeric = |name: &str| name.bytes().all(|byte| byte.is_ascii_digit());
    !looks_random(right) && (left == right || is_numeric(left) || GROUP.is_match(right.as_bytes()))
}

impl Login<'_> {
    /// Many APIs take their key as the user, with no password or a constant one.
    fn find_key(&self) -> Option<Candidate> {
        let (range, user) = self.user.clone();
        let is_word = |word: &str| word.len() < 20 && !looks_random(word);
        let is_uuid =
            user.len() == 36 && user.bytes().all(|it| it == b'-' || it.is_ascii_hexdigit());
        let is_name = !is_uuid && user.split(['.', '-', '_', '@', '%']).all(is_word);
        let is_key = !is_name && !self.has_account_name && !is_reference(user, Kind::Other);
        // Beside a real password, a generated user name is an identifier.
        let is_certain = !looks_random(self.password.1) && !self.password.1.starts_with('$');
        is_key.then_some(Candidate { range, is_certain })
    }

    fn find_password(&self) -> Option<Candidate> {
        let (range, password) = self.password.clone();
        let is_pattern = password.contains(['*', '[', ']']) && !looks_random(password);
        // `$token` is a variable, but people end a password with a digit.
        let kind = match password.ends_with(|c: char| c.is_ascii_digit()) {
            true => Kind::QuotedPassword,
            false => Kind::Other,
        };
        if password.is_empty() || is_pattern || is_reference(password, kind) {
            return None;
        }
        let is_conventional = password == self.user.1 && !looks_random(password)
            || is_conventional_password(password);
        let is_certain = !(self.is_local && is_conventional);
        Some(Candidate { range, is_certain })
    }
}
