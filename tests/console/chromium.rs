//! Headless Chromium, driven over WebDriver. It can reach nothing but loopback.

use std::process::{Child, Command, Stdio};

use policyseal_shared::wire::tls;
use policyseal_tests::{Folder, free_port, wait_until};
use reqwest::blocking::Client;
use serde_json::{Value, json};

pub const ENTER: &str = "\u{e007}";
pub const ESCAPE: &str = "\u{e00c}";
pub const TAB: &str = "\u{e004}";

pub struct Chromium {
    driver: Child,
    client: Client,
    session: String,
    _profile: Folder,
}

impl Chromium {
    pub fn start() -> Self {
        let (profile, port) = (Folder::empty(), free_port());
        let mut driver = Command::new("chromedriver");
        driver
            .arg(format!("--port={port}"))
            .env("HOME", profile.path());
        let driver = driver.stdout(Stdio::null()).spawn();
        let client = Client::builder().tls_backend_preconfigured(tls::unverified().unwrap());
        let mut arguments = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--disable-dev-shm-usage",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--window-size=1360,900",
        ];
        // It will not start as root with its sandbox.
        #[cfg(unix)]
        arguments.extend(
            rustix::process::geteuid()
                .is_root()
                .then_some("--no-sandbox"),
        );
        let folder = format!("--user-data-dir={}", profile.arg_for("chromium"));
        arguments.push(&folder);

        let mut chromium = Self {
            driver: driver.expect("chromedriver is not on PATH"),
            client: client.no_proxy().timeout(None).build().unwrap(),
            session: format!("http://127.0.0.1:{port}/session"),
            _profile: profile,
        };
        wait_until("chromedriver listens", || {
            chromium.client.get(&chromium.session).send().is_ok()
        });
        let wanted = json!({
            "acceptInsecureCerts": true,
            "goog:chromeOptions": { "args": arguments },
            "goog:loggingPrefs": { "browser": "SEVERE" },
        });
        let started = chromium.call("", json!({ "capabilities": { "alwaysMatch": wanted } }));
        chromium.session += &format!("/{}", started["sessionId"].as_str().unwrap());
        chromium
    }

    pub fn open(&self, url: &str) {
        self.call("/url", json!({ "url": url }));
    }

    pub fn go_back(&self) {
        self.call("/back", json!({}));
    }

    /// Clicks the first element that matches the CSS `selector`.
    pub fn click(&self, selector: &str) {
        let element = self.call(
            "/element",
            json!({ "using": "css selector", "value": selector }),
        );
        let id = element.as_object().unwrap().values().next().unwrap();
        self.call(
            &format!("/element/{}/click", id.as_str().unwrap()),
            json!({}),
        );
    }

    /// Opens a tab, and switches to it.
    pub fn open_tab(&self) {
        self.switch_to_tab(&self.call("/window/new", json!({ "type": "tab" }))["handle"]);
    }

    pub fn get_tab(&self) -> Value {
        self.get("/window")
    }

    pub fn switch_to_tab(&self, handle: &Value) {
        self.call("/window", json!({ "handle": handle }));
    }

    /// `NAME=VALUE`, as a `Cookie` header has it.
    pub fn get_cookie(&self, name: &str) -> String {
        let cookie = self.get(&format!("/cookie/{name}"));
        format!("{name}={}", cookie["value"].as_str().unwrap())
    }

    pub fn set_latency(&self, milliseconds: u64) {
        let conditions = json!({ "latency": milliseconds, "throughput": 100_000_000 });
        self.call(
            "/chromium/network_conditions",
            json!({ "network_conditions": conditions }),
        );
    }

    /// The value of a JavaScript expression.
    pub fn evaluate(&self, expression: &str) -> Value {
        self.call("/execute/sync", script(expression))
    }

    /// A page may be on its way out, so an error is only a reason to ask again.
    #[track_caller]
    pub fn wait_for(&self, condition: &str) {
        let loaded = script(&format!(
            "document.readyState == 'complete' && ({condition})"
        ));
        wait_until(condition, || self.answer("/execute/sync", &loaded) == true);
    }

    #[track_caller]
    pub fn wait_for_text(&self, text: &str) {
        self.wait_for(&format!("document.body.innerText.includes({text:?})"));
    }

    pub fn press(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key })));
        let keyboard = json!({ "type": "key", "id": "keys", "actions": Vec::from_iter(strokes) });
        self.call("/actions", json!({ "actions": [keyboard] }));
    }

    /// Presses Tab until the focus is on what starts with `label`, and then Enter.
    #[track_caller]
    pub fn choose(&self, label: &str) {
        let is_there = format!(
            "document.activeElement.matches('a, button') && document.activeElement.innerText.startsWith({label:?})"
        );
        for _ in 0..100 {
            self.press(TAB);
            if self.evaluate(&is_there) == true {
                return self.press(ENTER);
            }
        }
        panic!("the keyboard does not reach {label:?}");
    }

    /// Sends a command of the DevTools protocol.
    pub fn emulate(&self, command: &str, parameters: Value) {
        let command = json!({ "cmd": format!("Emulation.{command}"), "params": parameters });
        self.call("/goog/cdp/execute", command);
    }

    /// Script errors, failed requests and what the page's policy blocked, since it was last asked.
    pub fn complaints(&self) -> Value {
        self.call("/se/log", json!({ "type": "browser" }))
    }

    fn call(&self, path: &str, body: Value) -> Value {
        let value = self.answer(path, &body);
        assert!(value.get("error").is_none(), "{body}: {}", value["message"]);
        value
    }

    fn get(&self, path: &str) -> Value {
        let reply = self.client.get(format!("{}{path}", self.session)).send();
        serde_json::from_reader::<_, Value>(reply.unwrap()).unwrap()["value"].take()
    }

    fn answer(&self, path: &str, body: &Value) -> Value {
        let request = self.client.post(format!("{}{path}", self.session));
        let reply = request.body(body.to_string()).send().unwrap();
        serde_json::from_reader::<_, Value>(reply).unwrap()["value"].take()
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        let _ = self.client.delete(&self.session).send();
        let _ = self.driver.kill();
        let _ = self.driver.wait();
    }
}

fn script(expression: &str) -> Value {
    json!({ "script": format!("return {expression}"), "args": [] })
}
