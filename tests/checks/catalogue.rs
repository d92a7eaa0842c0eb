//! Holds the catalogue against the real client, with valid and invalid values for every key.
//!
//! Each start of the client loads one value of every setting, so a few dozen starts cover them all.
//! After a change of the client's version, the failures list the differences.

use std::collections::BTreeSet;

use policyseal::sandbox::claude_code::loaded::{Loaded, Startup, load_policy};
use policyseal_shared::clients::claude_code::catalogue::{self, Key, Loosens, Shape, Text};
use policyseal_shared::clients::claude_code::merge::ALIASES;
use policyseal_tests::{Program, claude};
use serde_json::{Map, Value, json};

use crate::SETTINGS;
use crate::real_client::check_with_client;

/// The records whose fields the client validates one by one.
const BLOCKS: &[&str] = &[
    "attribution",
    "auto-mode",
    "credentials",
    "filesystem",
    "hooks",
    "network",
    "permissions",
    "sandbox",
    "worktree",
];

/// A setting that the client validates apart from the others.
struct Setting {
    path: Vec<&'static str>,
    key: &'static Key,
}

impl Setting {
    fn get_pointer(&self) -> String {
        format!("/{}", self.path.join("/"))
    }

    fn insert_into(&self, document: &mut Value, value: Value) {
        *self
            .path
            .iter()
            .fold(document, |object, name| &mut object[name]) = value;
    }

    fn stops_client_if_invalid(&self) -> bool {
        self.key.invalid.as_deref() == Some("refuses to start")
    }
}

fn list_settings(record: &str, parent: &[&'static str]) -> Vec<Setting> {
    let is_alias = |name: &str| ALIASES.iter().any(|(alias, _)| *alias == name);
    let mut settings = Vec::new();
    for (name, key) in catalogue::record(record)
        .iter()
        .filter(|(name, _)| !is_alias(name))
    {
        let path = [parent, &[name]].concat();
        match key.shape.record().filter(|inner| BLOCKS.contains(inner)) {
            Some(inner) => settings.extend(list_settings(inner, &path)),
            None => settings.push(Setting { path, key }),
        }
    }
    settings
}

/// Valid values of keys whose constraints the catalogue does not express.
fn find_special_values(name: &str) -> Option<Value> {
    Some(match name {
        "allowedMcpServers" | "deniedMcpServers" => {
            json!([[{"serverName": "docs"}, {"serverCommand": ["docs"]}, {"serverUrl": "https://a.test/*"}]])
        }
        "attributionProject" | "default" => json!(["3f2b8c1e-5a7d-4e9b-8c2f-1d6e7a9b0c3d"]),
        "deniedModels" => json!([["haiku"]]),
        "enabledPlugins" => json!([{"lint@corp": true, "docs@corp": false}]),
        "env" => json!([{"TZ": "UTC"}]),
        "extract" => json!(["(.*)"]),
        "feedbackDrafts" => json!(["off"]),
        "gatewayInternalNetworks" => json!([["8.0.0.0/8"]]),
        "managedMcpServers" => json!([{"docs": {"type": "http", "url": "https://a.test"}}]),
        "overrides" => {
            json!([{"opus": {"input": 1, "output": 1, "cacheRead": 1, "cacheWrite": 1}}])
        }
        "owner" => json!([{"name": "corp"}]),
        "plugins" => json!([[]]),
        "repo" => json!(["corp/plugins"]),
        "requiredMaximumVersion" => json!(["99.0.0"]),
        "theme" => json!(["dark"]),
        "tips" => json!([["Read the guide."]]),
        // Masking a claim excludes `extract`.
        "decode" | "maskClaims" => json!([]),
        _ => return None,
    })
}

fn generate_values(name: &str, key: &Key) -> Vec<Value> {
    match find_special_values(name) {
        Some(values) => values.as_array().unwrap().clone(),
        None => generate_shape_values(name, &key.shape, key),
    }
}

fn generate_shape_values(name: &str, shape: &Shape, key: &Key) -> Vec<Value> {
    let generate = |shape| generate_shape_values(name, shape, key);
    match shape {
        Shape::Bool if name == "attribution" => vec![json!(false)],
        Shape::Bool => vec![json!(true), json!(false)],
        Shape::Integer | Shape::Number => {
            vec![json!(key.min.unwrap_or_default().ceil().max(1.0) as u64)]
        }
        Shape::Text(_) if !key.values.is_empty() && key.matches.is_none() => {
            key.values.iter().map(|word| json!(word)).collect()
        }
        Shape::Any => vec![json!(name)],
        // The client drops an `ask` path that a deny list has too.
        Shape::Text(Text::AbsolutePath | Text::Location) => {
            vec![json!(format!("/opt/corp/{name}"))]
        }
        Shape::Text(kind) => vec![json!(match kind {
            Text::Rule => "Bash(make *)",
            Text::Command => "true",
            Text::Version => "2.1.0",
            Text::Uuid => "3f2b8c1e-5a7d-4e9b-8c2f-1d6e7a9b0c3d",
            Text::Url => "https://a.test/path",
            Text::Domain => "a.test",
            Text::Model => "opus",
            Text::Plugin => "lint@corp",
            _ => name,
        })],
        Shape::List(item) => vec![generate(item).into()],
        // An inline marketplace must be named like its entry, and a key mapping has two letters.
        Shape::Map(entry) => {
            let entry_name = if name == "extraKnownMarketplaces" {
                "name"
            } else {
                "jj"
            };
            generate(entry)
                .into_iter()
                .map(|value| json!({entry_name: value}))
                .collect()
        }
        Shape::Record(record) => generate_objects(record),
        Shape::Either(first, other) => [generate(first), generate(other)].concat(),
    }
}

/// The selecting field with its value, if the record has one, and all fields of that variant.
type Variant = (
    Option<(&'static str, &'static str)>,
    Vec<(&'static String, &'static Key)>,
);

fn list_variants(record: &str) -> Vec<Variant> {
    let common = catalogue::record(record);
    let Some((selector, key)) = common.iter().find(|(_, key)| key.selects) else {
        return vec![(None, common.iter().collect())];
    };
    let list_fields = |word| {
        common
            .iter()
            .chain(catalogue::record(&format!("{record}/{word}")))
            .collect()
    };
    key.values
        .iter()
        .map(|word| (Some((&**selector, &**word)), list_fields(word)))
        .collect()
}

/// Objects that have every field, and together every value of every field.
fn generate_objects(record: &str) -> Vec<Value> {
    let mut objects = Vec::new();
    for (selector, fields) in list_variants(record) {
        let fields = fields.into_iter().filter(|(_, key)| !key.selects);
        let fields: Vec<_> = fields
            .map(|(name, key)| (name, generate_values(name, key)))
            .filter(|(_, values)| !values.is_empty())
            .collect();
        for index in 0..fields
            .iter()
            .map(|(_, values)| values.len())
            .max()
            .unwrap_or(1)
        {
            let members = fields
                .iter()
                .map(|(name, values)| (name.to_string(), values[index % values.len()].clone()));
            let selector = selector.map(|(name, word)| (name.into(), json!(word)));
            objects.push(Value::Object(
                members.chain(selector).collect::<Map<_, _>>(),
            ));
        }
    }
    objects
}

fn generate_invalid_value(key: &Key) -> Value {
    match key.shape {
        Shape::Integer | Shape::Number => json!("invalid"),
        Shape::Text(_) if !key.values.is_empty() => json!("invalid"),
        _ => json!(7.5),
    }
}

/// A value of a setting that is valid except at `pointer`.
struct Mutation {
    value: Value,
    pointer: String,
}

/// One mutation for each field below `shape`. Each record is visited only once.
fn generate_mutations(shape: &Shape, visited: &mut BTreeSet<String>) -> Vec<Mutation> {
    let nest = |mutations: Vec<Mutation>, name: &str, wrap: &dyn Fn(Value) -> Value| -> Vec<_> {
        let nest = |it: Mutation| Mutation {
            value: wrap(it.value),
            pointer: format!("/{name}{}", it.pointer),
        };
        mutations.into_iter().map(nest).collect()
    };
    match shape {
        Shape::List(item) => nest(generate_mutations(item, visited), "0", &|value| {
            json!([value])
        }),
        Shape::Map(entry) => nest(
            generate_mutations(entry, visited),
            "name",
            &|value| json!({"name": value}),
        ),
        Shape::Either(_, other) => generate_mutations(other, visited),
        Shape::Record(record) if visited.insert(record.clone()) => {
            let (objects, mut mutations, mut seen) =
                (generate_objects(record), Vec::new(), BTreeSet::new());
            for (selector, fields) in list_variants(record) {
                let is_variant =
                    |object: &&Value| selector.is_none_or(|(name, word)| object[name] == word);
                let object = objects.iter().find(is_variant).unwrap();
                for (name, key) in fields {
                    if matches!(key.shape, Shape::Any) || key.unvalidated || !seen.insert(name) {
                        continue;
                    }
                    let mut inner = generate_mutations(&key.shape, visited);
                    inner.push(Mutation {
                        value: generate_invalid_value(key),
                        pointer: String::new(),
                    });
                    mutations.extend(nest(inner, name, &|value| {
                        let mut object = object.clone();
                        object[name] = value;
                        object
                    }));
                }
            }
            mutations
        }
        _ => Vec::new(),
    }
}

fn start_client(document: &Value) -> Startup {
    let policyseal = Program::policyseal();
    load_policy(
        policyseal.0.get_program().as_ref(),
        &claude(),
        document,
        None,
    )
    .unwrap()
}

#[track_caller]
fn load_settings(document: &Value) -> Loaded {
    match start_client(document) {
        Startup::Loaded(loaded) => loaded,
        Startup::Refused(message) => panic!("the client refused {document}: {message}"),
    }
}

#[track_caller]
fn assert_no_differences(differences: impl IntoIterator<Item = String>) {
    let differences = Vec::from_iter(BTreeSet::from_iter(differences));
    assert!(
        differences.is_empty(),
        "the client differs from catalogue.toml:\n{}",
        differences.join("\n")
    );
}

#[test]
#[ignore = "needs Claude Code"]
fn the_client_loads_every_valid_value_unchanged() {
    let settings = list_settings(catalogue::SETTINGS, &[]);
    let values: Vec<_> = settings
        .iter()
        .map(|it| generate_values(it.path.last().unwrap(), it.key))
        .collect();
    let mut differences = Vec::new();
    for index in 0..values.iter().map(Vec::len).max().unwrap() {
        let mut document = json!({});
        for (setting, values) in settings.iter().zip(&values) {
            // A login pin beside a key helper stops the client.
            let index = match setting.path[..] {
                ["apiKeyHelper"] => index.wrapping_sub(5),
                _ => index,
            };
            if let Some(value) = values.get(index) {
                setting.insert_into(&mut document, value.clone());
            }
        }
        let findings = check_with_client(&[(SETTINGS, &document.to_string())]);
        let is_difference = |it: &&Value| it["code"].as_str().unwrap().starts_with("client-");
        differences.extend(
            findings
                .iter()
                .filter(is_difference)
                .map(|it| format!("{} {}", it["message"], it["effect"])),
        );
    }
    assert_no_differences(differences);
}

#[test]
#[ignore = "needs Claude Code"]
fn the_client_treats_an_invalid_setting_as_the_catalogue_says() {
    let mut differences = Vec::new();
    let (fatal, others): (Vec<_>, Vec<_>) = list_settings(catalogue::SETTINGS, &[])
        .into_iter()
        .partition(Setting::stops_client_if_invalid);
    for setting in fatal {
        let mut document = json!({});
        setting.insert_into(&mut document, generate_invalid_value(setting.key));
        if let Startup::Loaded(_) = start_client(&document) {
            differences.push(format!("{document}: the client starts"));
        }
    }
    // An invalid deny list withholds the allow lists, which would hide how those are treated.
    let (deny_lists, others): (Vec<_>, Vec<_>) = others
        .into_iter()
        .partition(|it| it.key.loosens == Some(Loosens::Fewer));
    for settings in [deny_lists, others] {
        let mut document = json!({});
        settings
            .iter()
            .for_each(|it| it.insert_into(&mut document, generate_invalid_value(it.key)));
        let loaded = load_settings(&document).settings;
        for setting in settings {
            let (key, pointer) = (setting.key, setting.get_pointer());
            let (invalid, actual) = (document.pointer(&pointer), loaded.pointer(&pointer));
            let fallback = key.invalid.as_deref().and_then(|text| {
                serde_json::from_str::<Value>(text.strip_prefix("takes it as ")?.split(',').next()?)
                    .ok()
            });
            let is_expected = match (&key.invalid, fallback) {
                _ if key.unvalidated || key.global => actual == invalid,
                (_, Some(fallback)) => actual == Some(&fallback),
                (Some(_), None) => actual != invalid,
                (None, None) => actual.is_none(),
            };
            if !is_expected {
                differences.push(format!(
                    "{pointer}: {} is loaded as {}",
                    json!(invalid),
                    json!(actual)
                ));
            }
        }
    }
    assert_no_differences(differences);
}

#[test]
#[ignore = "needs Claude Code"]
fn the_client_rejects_an_invalid_value_in_every_nested_field() {
    // `server` describes managed-mcp.json, which `get_settings` does not report.
    let mut visited = BTreeSet::from(["server".into()]);
    let mut settings = list_settings(catalogue::SETTINGS, &[]);
    // An invalid helper stops the client.
    settings.retain(|it| {
        !it.key.unvalidated && !it.stops_client_if_invalid() && it.path != ["policyHelper"]
    });
    let mutations: Vec<_> = settings
        .iter()
        .map(|it| generate_mutations(&it.key.shape, &mut visited))
        .collect();
    let mut differences = Vec::new();
    for index in 0..mutations.iter().map(Vec::len).max().unwrap() {
        let batch = settings
            .iter()
            .zip(&mutations)
            .filter_map(|(setting, all)| Some((setting, all.get(index)?)));
        let mut document = json!({});
        batch
            .clone()
            .for_each(|(setting, it)| setting.insert_into(&mut document, it.value.clone()));
        let loaded = load_settings(&document).settings;
        for pointer in batch.map(|(setting, it)| setting.get_pointer() + &it.pointer) {
            if loaded.pointer(&pointer) == document.pointer(&pointer) {
                differences.push(format!("{pointer}: the client keeps an invalid value"));
            }
        }
    }
    assert_no_differences(differences);
}

#[test]
#[ignore = "needs Claude Code"]
fn the_client_reads_null_as_unset_for_exactly_the_nullable_keys() {
    let mut settings = list_settings(catalogue::SETTINGS, &[]);
    settings.retain(|it| !it.stops_client_if_invalid());
    let mut differences = Vec::new();
    // Only the start of the client's standard error is kept, so each batch must print little.
    for batch in settings.chunks(60) {
        let mut document = json!({});
        batch
            .iter()
            .for_each(|it| it.insert_into(&mut document, Value::Null));
        let loaded = load_settings(&document);
        for setting in batch {
            let (path, pointer) = (setting.path.join("."), setting.get_pointer());
            let is_reported = loaded
                .notices
                .iter()
                .any(|(named, text)| *named == path && !text.contains("key removal"));
            let is_unset = !is_reported && loaded.settings.pointer(&pointer).is_none();
            if setting.key.nullable != is_unset {
                differences.push(format!("{pointer}: `nullable` should be {is_unset}"));
            }
        }
    }
    assert_no_differences(differences);
}
