//! The real agent against a server that has been taken over. Each test ends by checking that the
//! installed policy is byte for byte as it was.

mod content;
mod history;
mod lone_flaws;
mod roots;
mod transport;
mod versions;

use std::io::{self, Write};
use std::sync::Arc;

use policyseal_shared::wire::{self, Enrol, Enrolled};
use policyseal_shared::{DeviceId, Group};
use policyseal_tests::Device;
use policyseal_tests::forge::{Draft, Forge, Offer};
use policyseal_tests::impostor::{Impostor, reply};

const SETTINGS: &str = "claude-code/managed-settings.json";

/// A device that holds release 5, and the server that it believes in.
struct Scene {
    forge: Forge,
    server: Impostor,
    device: Device,
    id: DeviceId,
    /// What gave it release 5.
    first: Offer,
}

fn settings_of(release: u64) -> String {
    format!(r#"{{"permissions":{{"deny":["Bash(tool{release} *)"]}}}}"#)
}

impl Scene {
    fn new() -> Self {
        let server = Impostor::listen();
        let mut forge = Forge::new(&server.url);
        serve(&server, &forge, |out| reply(out, 304, b""));
        let device = Device::blank();
        device.enroll(&forge.token()).succeeds();
        let requests = server.requests();
        let id = id_in(
            &requests
                .iter()
                .find(|request| request.route() == wire::ENROL)
                .unwrap()
                .body,
        );

        let draft = forge.draft(5, id, &[(SETTINGS, &settings_of(5))]);
        let first = forge.sign(&draft);
        let scene = Self {
            forge,
            server,
            device,
            id,
            first,
        };
        scene.accepts(&scene.first, 5);
        scene
    }

    fn draft(&mut self, release: u64) -> Draft {
        self.forge
            .draft(release, self.id, &[(SETTINGS, &settings_of(release))])
    }

    fn offer(&mut self, release: u64) -> Offer {
        let draft = self.draft(release);
        self.forge.sign(&draft)
    }

    fn answer(&self, update: impl Fn(&mut dyn Write) -> io::Result<()> + Send + Sync + 'static) {
        serve(&self.server, &self.forge, update);
    }

    fn send(&self, offer: &Offer) {
        let bytes = offer.to_bytes();
        self.answer(move |out| reply(out, 200, &bytes));
    }

    #[track_caller]
    fn accepts(&self, offer: &Offer, release: u64) {
        self.send(offer);
        assert_eq!(self.device.sync()["release"], release);
        assert_eq!(
            self.device.read("managed-settings.json"),
            settings_of(release)
        );
    }

    #[track_caller]
    fn refuses(&self, offer: &Offer, cause: &str) {
        self.send(offer);
        self.fails(1, cause);
    }

    #[track_caller]
    fn fails(&self, status: i32, cause: &str) {
        let (files, before) = (self.device.installed(), self.device.verify());
        let sync = self
            .device
            .agent()
            .env("POLICYSEAL_TIMEOUT", "2")
            .args(["sync"]);
        sync.run().exits(status).says(cause);
        assert_eq!(self.device.installed(), files);
        let after = self.device.verify();
        assert_eq!(
            (&after["verdict"], &after["release"]),
            (&"compliant".into(), &before["release"])
        );
    }
}

/// Is honest about everything but updates.
fn serve(
    server: &Impostor,
    forge: &Forge,
    update: impl Fn(&mut dyn Write) -> io::Result<()> + Send + Sync + 'static,
) {
    let roots = serde_json::to_vec(&forge.roots).unwrap();
    server.behave(
        &forge.authority,
        Arc::new(move |request, out| match request.route() {
            wire::ROOTS => reply(out, 200, &roots),
            wire::ENROL => {
                let (device, group) = (id_in(&request.body), Group::default());
                reply(out, 200, &serde_json::to_vec(&Enrolled { device, group })?)
            }
            wire::UPDATE => update(out),
            _ => reply(out, 204, b""),
        }),
    );
}

fn id_in(enrolment: &[u8]) -> DeviceId {
    DeviceId::of(&serde_json::from_slice::<Enrol>(enrolment).unwrap().key).unwrap()
}
