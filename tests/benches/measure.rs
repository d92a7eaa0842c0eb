//! Timing, and the table of results.

use std::process::{Child, Stdio};
use std::time::Instant;

use policyseal_tests::Program;

#[derive(Default)]
pub struct Samples(Vec<f64>);

/// A process that ends with the benchmark.
pub struct Background(Child);

impl Samples {
    /// Adds the wall time of `program`, from its start to its exit, in milliseconds.
    pub fn time(&mut self, mut program: Program) {
        program.0.stdin(Stdio::null());
        let start = Instant::now();
        let output = program.0.output().unwrap();
        self.add_since(start);
        assert!(output.status.success(), "{:?}: {output:?}", program.0);
    }

    pub fn add_since(&mut self, start: Instant) {
        self.add(start.elapsed().as_secs_f64() * 1e3);
    }

    pub fn add(&mut self, sample: f64) {
        self.0.push(sample);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }

    pub fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[(sorted.len() * percent).div_ceil(100) - 1]
    }
}

impl Background {
    pub fn start(mut program: Program) -> Self {
        let quiet = program
            .0
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Self(
            quiet
                .spawn()
                .unwrap_or_else(|error| panic!("cannot start {quiet:?}: {error}")),
        )
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn resident_mib(process: u32) -> f64 {
    memory_mib(process, "VmRSS:")
}

/// Without the pages of programs and libraries, which the system can drop and read again.
pub fn private_mib(process: u32) -> f64 {
    memory_mib(process, "RssAnon:")
}

fn memory_mib(process: u32, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix(field))
        .unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}

/// The time that a process has spent on a processor, with that of threads which have ended.
#[cfg(target_os = "linux")]
pub fn cpu_seconds(process: u32) -> f64 {
    let clock = nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(process as i32));
    std::time::Duration::from(clock.unwrap().now().unwrap()).as_secs_f64()
}

#[cfg(not(target_os = "linux"))]
pub fn cpu_seconds(_: u32) -> f64 {
    panic!("the benchmark needs Linux")
}

/// The time of `work`, in milliseconds.
pub fn milliseconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1e3
}

/// Otherwise one program's fsync would pay for another's writes.
pub fn flush_disk() {
    let folder = std::env::temp_dir();
    let sync = Program::other("sync").args(["-f"]).args([folder]);
    sync.run().succeeds();
}
