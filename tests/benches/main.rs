//! Times policyseal beside its peers, in one run. `tests/benches/run` starts it; any arguments
//! pick measures by name. docs/performance.md has the method and the figures.

#![forbid(unsafe_code)]

mod connection;
mod fleet;
mod inputs;
mod measure;
mod peers;
mod publish;
mod scale;
mod serve;
mod service;
mod sync;
mod table;

use std::process::ExitCode;

/// The simulated devices share the server's cores.
#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const BESIDE_PEERS: &[(&str, fn())] = &[
    ("sync", sync::run),
    ("publish", publish::run),
    ("repair", service::repair),
    ("serve", serve::run),
    ("fleet", fleet::run),
];

fn main() -> ExitCode {
    // Some peers talk to the outside world by default.
    let interfaces = std::fs::read_to_string("/proc/self/net/dev").unwrap_or_default();
    assert!(
        interfaces.matches(':').count() == 1,
        "start this with tests/benches/run"
    );

    let picked = Vec::from_iter(std::env::args().skip(1));
    let is_picked = |name: &str| picked.is_empty() || picked.iter().any(|it| it == name);
    let beside_peers = || {
        let measures = BESIDE_PEERS.iter().filter(|(name, _)| is_picked(name));
        measures.for_each(|(_, run)| run());
    };
    table::machine();
    match is_picked("idle") {
        true => service::idle(beside_peers),
        false => beside_peers(),
    }
    let mut exit = ExitCode::SUCCESS;
    for (name, part) in scale::PARTS {
        if (is_picked("scale") || is_picked(name)) && !part.run(name) {
            exit = ExitCode::FAILURE;
        }
    }
    exit
}
