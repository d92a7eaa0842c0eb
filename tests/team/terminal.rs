//! Runs a program on a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Child;

use policyseal_tests::{Program, wait_until};
use rustix::process::{ioctl_tiocsctty, setsid};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{LocalModes, tcgetattr};

pub struct Terminal {
    controller: File,
    child: Child,
    transcript: String,
    /// The length of the part of `transcript` that earlier prompts have matched.
    matched_length: usize,
}

impl Terminal {
    pub fn spawn(Program(mut command): Program) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let controller = openpt(flags).unwrap();
        unlockpt(&controller).unwrap();
        let device = ioctl_tiocgptpeer(&controller, flags).unwrap();
        let duplicate_device = || device.try_clone().unwrap();
        command.stdin(duplicate_device()).stdout(duplicate_device());
        command.stderr(duplicate_device());
        let take_terminal = move || {
            setsid()?;
            Ok(ioctl_tiocsctty(&device)?)
        };
        // SAFETY: the closure makes two system calls, and allocates nothing.
        let child = unsafe { command.pre_exec(take_terminal) }.spawn().unwrap();
        rustix::io::ioctl_fionbio(&controller, true).unwrap();
        Self {
            controller: controller.into(),
            child,
            transcript: String::new(),
            matched_length: 0,
        }
    }

    /// Waits for `prompt` and for echo to be off, then types `passphrase`.
    #[track_caller]
    pub fn type_passphrase(&mut self, prompt: &str, passphrase: &str) -> &mut Self {
        wait_until(&format!("the program asks {prompt:?}"), || {
            let has_exited = self.child.try_wait().unwrap().is_some();
            self.read_output();
            assert!(!has_exited, "{}", self.transcript);
            let modes = tcgetattr(&self.controller).unwrap().local_modes;
            self.transcript[self.matched_length..].contains(prompt)
                && !modes.contains(LocalModes::ECHO)
        });
        self.matched_length = self.transcript.len();
        writeln!(self.controller, "{passphrase}").unwrap();
        self
    }

    /// Returns all that the terminal showed.
    #[track_caller]
    pub fn assert_exit_status(&mut self, expected: i32) -> String {
        wait_until("the program exits", || {
            self.read_output();
            self.child.try_wait().unwrap().is_some()
        });
        self.read_output();
        let status = self.child.wait().unwrap().code();
        assert_eq!(status, Some(expected), "{}", self.transcript);
        self.transcript.clone()
    }

    fn read_output(&mut self) {
        let mut bytes = Vec::new();
        // It ends with EAGAIN, or with EIO once the program has exited.
        let _ = self.controller.read_to_end(&mut bytes);
        self.transcript += &String::from_utf8_lossy(&bytes);
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
