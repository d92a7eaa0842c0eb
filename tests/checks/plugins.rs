use serde_json::{Value, json};

use crate::assert_each;

fn set_plugin(id: &str, is_enabled: bool) -> Value {
    let source = json!({"source": "github", "repo": "example/plugins"});
    json!({
        "extraKnownMarketplaces": {"corp-tools": {"source": source}},
        "enabledPlugins": {id: is_enabled},
    })
}

#[test]
fn a_plugin_must_name_a_known_marketplace() {
    assert_each(
        "error unknown-marketplace",
        [
            set_plugin("lint@corp-tool", true),
            set_plugin("lint@Corp_Tools", false),
            set_plugin("lint@claude-plugin-official", true),
        ],
    );
    assert_each(
        "warning unknown-marketplace",
        [set_plugin("lint@elsewhere", true), set_plugin("lint", true)],
    );
    assert_each(
        "",
        [
            set_plugin("lint@corp-tools", true),
            set_plugin("lint@claude-plugins-official", true),
            set_plugin("lint@elsewhere", false),
        ],
    );
}
