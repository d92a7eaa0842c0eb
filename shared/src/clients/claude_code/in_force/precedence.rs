//! What the client makes of the settings files when a stronger source holds a policy too.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::super::catalogue::{self, Combine, Loosens, Sources};
use super::super::merge::{self, Node, Value};
use super::sources::{BEHAVIOUR, Kind, WSL_INHERITS};

const DOMAIN_LOCK: &str = "sandbox.network.allowManagedDomainsOnly";

/// The managed settings in force, where `stronger` is a source of this `kind`.
pub fn combine<O: Clone>(files: &Node<O>, stronger: &Node<O>, kind: Kind) -> Node<O> {
    // The client does not read the Linux files then.
    if kind == Kind::Windows {
        return stronger.clone();
    }
    let rule = Rule {
        files,
        stronger,
        merges: merges(stronger),
        is_remote: kind == Kind::Remote,
        owns_telemetry: stronger.get("otelHeadersHelper").is_some()
            || stronger
                .get("env")
                .is_some_and(|env| env.members().any(|(name, _)| is_telemetry(name))),
    };
    let combined = rule.apply(&mut Vec::new(), files, Some(stronger));
    combined.unwrap_or_else(|| stronger.clone())
}

pub fn merges<O>(stronger: &Node<O>) -> bool {
    stronger.get(BEHAVIOUR).and_then(Node::as_str) == Some("merge")
}

struct Rule<'a, O> {
    files: &'a Node<O>,
    stronger: &'a Node<O>,
    merges: bool,
    is_remote: bool,
    /// The telemetry variables all come from one source, so that no endpoint gets another's token.
    owns_telemetry: bool,
}

impl<'a, O: Clone> Rule<'a, O> {
    fn apply(
        &self,
        path: &mut Vec<&'a str>,
        ours: &'a Node<O>,
        theirs: Option<&Node<O>>,
    ) -> Option<Node<O>> {
        let key = catalogue::key(path);
        let combine = key.map(|key| key.combine).unwrap_or_default();
        let is_whole = combine == Combine::Whole || merge::is_replaced_whole(path);
        if ours.is_object() && theirs.is_none_or(Node::is_object) && !is_whole {
            let members = theirs.into_iter().flat_map(Node::members);
            let mut members: BTreeMap<Arc<str>, _> = members
                .map(|(key, node)| (key.into(), node.clone()))
                .collect();
            for (key, member) in ours.members() {
                path.push(key);
                let combined = self.apply(path, member, theirs.and_then(|theirs| theirs.get(key)));
                members.extend(combined.map(|combined| (key.into(), combined)));
                path.pop();
            }
            let (value, origin) = (
                Value::Object(members.into()),
                theirs.unwrap_or(ours).origin.clone(),
            );
            return Some(Node { value, origin });
        }
        let Some(ours) = self.select_supplied(path, ours) else {
            return theirs.cloned();
        };
        let Some(theirs) = theirs else {
            return Some(ours);
        };
        let is_lock = combine == Combine::Strictest
            || key.is_some_and(|key| key.loosens == Some(Loosens::Off));
        let is_stricter =
            is_lock && catalogue::loosens(path, Some(&ours.to_json()), Some(&theirs.to_json()));
        if is_stricter || self.outranks_remote(path) {
            return Some(ours);
        }
        if !is_whole && ours.is_array() {
            return merge::merge_all([ours, theirs.clone()]);
        }
        Some(theirs.clone())
    }

    /// The part of the files' `value` at `path` that the client reads despite the stronger source.
    fn select_supplied(&self, path: &[&str], value: &Node<O>) -> Option<Node<O>> {
        let is_supplied = match (path, catalogue::get_sources(path)) {
            (["env", name], _) => !(self.owns_telemetry && is_telemetry(name)),
            ([WSL_INHERITS], _) => true,
            (["modelOverrides", ..], _) if self.stronger.get("availableModels").is_some() => false,
            _ if self.outranks_remote(path) => true,
            (_, Sources::Every) => true,
            (_, Sources::Highest | Sources::Login) => false,
            (_, Sources::Selected) => {
                let lock = catalogue::key(path).and_then(|key| key.locked_by.as_deref());
                self.merges || lock.is_some_and(|lock| self.is_locked(lock))
            }
        };
        if is_supplied {
            return Some(value.clone());
        }
        // These rules are part of the domain allowlist.
        (path == ["permissions", "allow"] && self.is_locked(DOMAIN_LOCK)).then(|| {
            let rules = value.items().iter().filter(|rule| is_domain_rule(rule));
            let rules = Vec::from_iter(rules.cloned());
            Node {
                value: Value::Array(rules.into()),
                origin: value.origin.clone(),
            }
        })
    }

    /// Remote settings cannot change the machine's login keys, or widen its list of providers.
    fn outranks_remote(&self, path: &[&str]) -> bool {
        self.is_remote
            && (path == ["allowedProviders"] || catalogue::get_sources(path) == Sources::Login)
    }

    /// Whether either source turns on the lock at the dotted path `lock`.
    fn is_locked(&self, lock: &str) -> bool {
        let path = Vec::from_iter(lock.split('.'));
        let mut values = [self.files, self.stronger]
            .into_iter()
            .filter_map(|it| it.at(&path));
        values.any(|value| value.as_bool() == Some(true))
    }
}

pub fn is_domain_rule<O>(rule: &Node<O>) -> bool {
    rule.as_str()
        .is_some_and(|rule| rule.starts_with("WebFetch(domain:"))
}

fn is_telemetry(variable: &str) -> bool {
    variable.starts_with("OTEL_EXPORTER_OTLP_")
        || variable.starts_with("OTEL_LOG_")
        || matches!(
            variable,
            "OTEL_LOGS_EXPORTER" | "ENABLE_BETA_TRACING_DETAILED" | "BETA_TRACING_ENDPOINT"
        )
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    fn combined(files: Json, stronger: Json) -> Json {
        combine(
            &Node::new(&files, &()),
            &Node::new(&stronger, &()),
            Kind::Registry,
        )
        .to_json()
    }

    #[test]
    fn login_keys_outrank_remote_settings_and_no_other_source() {
        let files = Node::new(&json!({"forceLoginMethod": "claudeai"}), &());
        let stronger = Node::new(&json!({"forceLoginMethod": "console"}), &());
        assert_eq!(combine(&files, &stronger, Kind::Remote), files);
        assert_eq!(combine(&files, &stronger, Kind::DeviceProfile), stronger);
    }

    #[test]
    fn only_cross_source_keys_outlast_a_stronger_source() {
        let files = json!({
            "model": "opus",
            "env": {"A": "1", "B": "1", "OTEL_LOGS_EXPORTER": "otlp"},
            "forceRemoteSettingsRefresh": true,
        });
        let stronger = json!({
            "env": {"B": "2", "OTEL_LOG_USER_PROMPTS": "1"},
            "forceRemoteSettingsRefresh": false,
        });
        let expected = json!({
            "env": {"A": "1", "B": "2", "OTEL_LOG_USER_PROMPTS": "1"},
            "forceRemoteSettingsRefresh": true,
        });
        assert_eq!(combined(files, stronger), expected);
    }

    #[test]
    fn allowed_domains_add_up_under_a_lock() {
        let network = |network| json!({"sandbox": {"network": network}});
        let files = network(json!({"allowManagedDomainsOnly": true, "allowedDomains": ["a"]}));
        let combined = combined(files, network(json!({"allowedDomains": ["b"]})));
        assert_eq!(
            combined["sandbox"]["network"]["allowedDomains"],
            json!(["a", "b"])
        );
    }

    #[test]
    fn a_merge_adds_lists_keeps_locks_and_takes_allowlists_whole() {
        let files = json!({
            "permissions": {"deny": ["a"]}, "allowManagedHooksOnly": true,
            "availableModels": ["haiku"], "model": "haiku", "theme": "dark",
        });
        let stronger = json!({
            "permissions": {"deny": ["b"]}, "allowManagedHooksOnly": false,
            "availableModels": ["opus"], "model": "opus", "managedSourcesBehavior": "merge",
        });
        let expected = json!({
            "permissions": {"deny": ["a", "b"]}, "allowManagedHooksOnly": true, "theme": "dark",
            "availableModels": ["opus"], "model": "opus", "managedSourcesBehavior": "merge",
        });
        assert_eq!(combined(files, stronger), expected);
    }
}
