//! The requests of the 0.1.0 agent, written out as it sent them, against this version's server.
//!
//! No message type of this version is used, so a change to one cannot change these requests.

use policyseal_shared::Digest;
use policyseal_shared::tuf::{Envelope, SecretKey};
use policyseal_shared::wire::{Purpose, Token, tls};
use reqwest::blocking::{Client, Response};
use serde_json::{Value, json};

use crate::ADDRESS;
use crate::stored::Stored;

const STATE: &str = "laptop-1/var/lib/policyseal-agent";

/// In 0.1.0's field order, because the agent compares the hash of these bytes with the server's.
const STATUS: &str = r#"{"verdict":"compliant","release":3,"floor":3,"group":"engineering","manifest":"MANIFEST","findings":[{"code":"writable-parent","path":"/etc","message":"an ordinary user can change this folder","verdict":"compliant"}],"failure":FAILURE,"facts":{"hostname":"laptop-1","serial":null,"os":"linux","os_version":null,"agent_version":"0.1.0","clients":{"claude-code":["2.1.358"]},"lacks":[]}}"#;

struct OldAgent {
    url: String,
    secret: String,
    client: Client,
}

impl OldAgent {
    fn new(url: &str, secret: &str) -> Self {
        let client = Client::builder().tls_backend_preconfigured(tls::unverified().unwrap());
        Self {
            url: url.trim_end_matches('/').into(),
            secret: secret.into(),
            client: client.no_proxy().build().unwrap(),
        }
    }

    fn get(&self, target: &str) -> Response {
        let request = self.client.get(format!("{}{target}", self.url));
        request.bearer_auth(&self.secret).send().unwrap()
    }

    fn post(&self, route: &str, body: String) -> Response {
        let request = self.client.post(format!("{}{route}", self.url));
        let request = request.header("content-type", "application/json");
        request.bearer_auth(&self.secret).body(body).send().unwrap()
    }
}

fn read_json(stored: &Stored, path: &str) -> Value {
    serde_json::from_str(&stored.folder().read(&format!("{STATE}/{path}"))).unwrap()
}

/// The header of a parcel, and the hashes of its files.
fn parse_parcel(response: Response) -> (Value, Vec<String>) {
    assert_eq!(response.status(), 200);
    let bytes = response.bytes().unwrap();
    let mut rest = bytes.strip_prefix(b"policyseal parcel 1\n").unwrap();
    let mut take = |length: usize| rest.split_off(..length).unwrap();
    let to_length = |bytes: &[u8]| u64::from_be_bytes(bytes.try_into().unwrap()) as usize;
    let (header_length, file_count) = (to_length(take(8)), to_length(take(8)));
    let header = serde_json::from_slice(take(header_length)).unwrap();
    let hashes = Vec::from_iter((0..file_count).map(|_| {
        let (hash, length) = (take(32), to_length(take(8)));
        let digest = Digest::of(take(length));
        assert_eq!(digest.0, hash);
        digest.to_string()
    }));
    assert!(rest.is_empty());
    (header, hashes)
}

fn list_keys(object: &Value) -> Vec<&str> {
    let mut keys = Vec::from_iter(object.as_object().unwrap().keys().map(String::as_str));
    keys.sort_unstable();
    keys
}

/// 0.1.0 needs each field that it stored, and refuses a manifest with another field or client.
fn assert_readable_by_old_agent(update: &Value, receipt: &Value) {
    for (new, old) in [
        (&update["timestamp"], &receipt["published"]["timestamp"]),
        (&update["snapshot"], &receipt["published"]["snapshot"]),
        (&update["targets"], &receipt["published"]["targets"]),
        (&update["assignment"], &receipt["assignment"]),
    ] {
        for pointer in ["", "/signed", "/signed/policyseal"] {
            let old_keys = old.pointer(pointer).map(list_keys).unwrap_or_default();
            for key in old_keys {
                let value = new.pointer(&format!("{pointer}/{key}"));
                assert!(value.is_some(), "{pointer}/{key} is missing from {new}");
                assert!(key != "format" || value.unwrap() == 1, "{new}");
            }
        }
    }
    let take = update["assignment"]["signed"]["take"].as_str().unwrap();
    assert!(["release", "fallback"].contains(&take), "{take}");

    let manifest = &update["manifest"];
    assert_eq!(list_keys(manifest), ["files", "format", "leave_alone"]);
    assert_eq!(manifest["format"], 1);
    for (path, file) in manifest["files"].as_object().unwrap() {
        assert!(path.starts_with("claude-code/"), "{path}");
        assert_eq!(list_keys(file), ["length", "mode", "sha256"]);
    }
}

#[test]
#[ignore = "needs faketime and tar"]
fn a_stored_device_reports_and_updates_with_the_requests_of_0_1_0() {
    let _lock = ADDRESS.lock();
    let mut stored = Stored::unpack_release("0.1.0");
    stored.serve();
    let identity = read_json(&stored, "private/device.json")["content"].take();
    let get_field = |name: &str| identity[name].as_str().unwrap();
    let agent = OldAgent::new(get_field("url"), get_field("secret"));
    let key = SecretKey::from_pem(get_field("key")).unwrap();
    let receipt = read_json(&stored, "receipt.json");
    let state_files = stored.folder().files(STATE);
    let mut names = state_files.keys();
    let manifest = names.find_map(|name| name.strip_prefix("cache-")).unwrap();
    let mut names = state_files.keys();
    let queue = names
        .find(|name| name.starts_with("private/events/"))
        .unwrap();
    let events = read_json(&stored, queue)["events"].take();
    let query = format!(
        "/v1/update?wait=0&root={}&assignment={}&manifest={manifest}",
        receipt["roots"].as_array().unwrap().len(),
        receipt["assignment"]["signed"]["version"],
    );

    for failure in [r#"{"message":"the update is not installed"}"#, "null"] {
        let status = STATUS
            .replace("MANIFEST", manifest)
            .replace("FAILURE", failure);
        let report = json!({
            "format": 1,
            "organisation": stored.fingerprint(),
            "device": get_field("device"),
            "at": stored.get_time(),
            "status": serde_json::from_str::<Value>(&status).unwrap(),
            "events": events,
        });
        let signed = Envelope::new("report", &report).unwrap().signed_with(&key);
        let response = agent.post("/v1/report", signed.to_document().as_str().into());
        assert_eq!(response.status(), 204);
        // With another hash, the agent would send its report again at every poll.
        let response = agent.get(&query);
        assert_eq!(
            response.headers()["policyseal-status"],
            Digest::of(&status).to_string()
        );
    }
    let shown = stored.policyseal("devices show laptop-1").succeeds().json();
    assert_eq!(
        (&shown["verdict"], &shown["release"]),
        (&json!("compliant"), &json!(3))
    );
    let stored_events = shown["events"].as_array().unwrap().iter();
    assert_eq!(
        stored_events
            .filter(|it| it["id"] == events[0]["id"])
            .count(),
        1
    );

    stored.folder().write("policy/CLAUDE.md", "Start afresh.\n");
    stored
        .policyseal("publish policy -m Later --final")
        .succeeds();
    let (update, hashes) = parse_parcel(agent.get(&query));
    assert_readable_by_old_agent(&update, &receipt);
    assert_eq!(update["assignment"]["signed"]["release"], 4);
    let instructions = &update["manifest"]["files"]["claude-code/CLAUDE.md"];
    assert!(hashes.iter().any(|hash| instructions["sha256"] == **hash));
}

#[test]
#[ignore = "needs faketime and tar"]
fn a_new_device_enrols_with_the_requests_of_0_1_0() {
    let _lock = ADDRESS.lock();
    let mut stored = Stored::unpack_release("0.1.0");
    stored.serve();
    let token = Token::decode(&stored.folder().read("token"), Purpose::Device).unwrap();
    let (url, bearer) = (token.url.to_string(), token.secret.to_bearer());
    let applicant = OldAgent::new(&url, bearer.strip_prefix("Bearer ").unwrap());
    let roots: Vec<Value> =
        serde_json::from_str(&applicant.get("/v1/roots").text().unwrap()).unwrap();
    let receipt = read_json(&stored, "receipt.json");
    assert!(roots.starts_with(receipt["roots"].as_array().unwrap()));

    let key = json!(SecretKey::generate().unwrap().public())["keyval"]["public"].take();
    let credential = Digest::of([0x5a; 32]);
    let body = format!(
        r#"{{"key":{{"keytype":"ed25519","scheme":"ed25519","keyval":{{"public":{key}}}}},"credential":"{credential}","os":"linux","hostname":"laptop-3","dry_run":false}}"#
    );
    let response = applicant.post("/v1/enroll", body);
    assert_eq!(response.status(), 200);
    let enrolled: Value = serde_json::from_str(&response.text().unwrap()).unwrap();
    assert_eq!(enrolled["group"], "engineering");

    let agent = OldAgent::new(&url, &"5a".repeat(32));
    let (update, hashes) =
        parse_parcel(agent.get(&format!("/v1/update?wait=0&root={}", roots.len())));
    assert_readable_by_old_agent(&update, &receipt);
    assert_eq!(update["assignment"]["signed"]["device"], enrolled["device"]);
    assert_eq!(hashes.len(), list_keys(&update["manifest"]["files"]).len());
}
