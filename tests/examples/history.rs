//! Makes an organisation with a year behind it, to look at by hand.
//!
//!     cargo build --workspace --bins --examples
//!     POLICYSEAL_TEST_BIN_DIR=target/debug target/debug/examples/history FOLDER PORT [DEVICES]

use std::path::Path;

use policyseal_tests::{History, Program};

fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [folder, port, rest @ ..] = &arguments[..] else {
        return eprintln!("usage: history FOLDER PORT [DEVICES]");
    };
    let devices = rest.first().map_or(1_000, |count| count.parse().unwrap());
    let like = match devices {
        ..5_000 => History::YEAR,
        _ => History::HUGE,
    };

    let (data, home) = (format!("{folder}/data"), format!("{folder}/home"));
    let url = format!("https://127.0.0.1:{port}");
    Program::policyseal()
        .env("POLICYSEAL_HOME", &home)
        .args(["init", "--data", &data, "--url", &url, "--user", "admin"])
        .run()
        .succeeds();
    History { devices, ..like }.write(Path::new(folder), None);
    println!("policyseal serve --data {data} &\nexport POLICYSEAL_HOME={home}");
}
