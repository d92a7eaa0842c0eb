//! Tells the keeper that a managed directory may have changed. What changed is the plan's business.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use notify::event::{AccessKind, AccessMode};
use notify::{Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use policyseal_shared::clients;

use crate::machine::Machine;

/// An edit is several system calls. Waiting for the last quarantines what it wrote, and not half.
const QUIET: Duration = Duration::from_millis(2);
const LONGEST_SETTLING: Duration = Duration::from_millis(6);

pub struct Watch {
    watcher: notify::Result<RecommendedWatcher>,
    /// The managed directories, and whether each is watched with all that it holds.
    targets: Vec<(PathBuf, RecursiveMode)>,
    watched: Vec<PathBuf>,
    /// A watched folder has been made, moved or removed.
    is_stale: Arc<AtomicBool>,
    /// Holds the time of the first notification since the last wait.
    changes: Receiver<Timestamp>,
    /// Keeps the channel open when there is no watcher.
    _sender: mpsc::SyncSender<Timestamp>,
}

impl Watch {
    pub fn new(machine: &Machine) -> Self {
        let managed = clients::ALL
            .iter()
            .map(|&client| (machine.managed_dir(client), RecursiveMode::Recursive));
        let targets: Vec<_> = managed
            .chain([(machine.state_dir(), RecursiveMode::NonRecursive)])
            .collect();
        let (sender, changes) = mpsc::sync_channel(1);
        let is_stale = Arc::new(AtomicBool::new(true));

        let (paths, wake, stale) = (targets.clone(), sender.clone(), is_stale.clone());
        let on_event = move |event: notify::Result<Event>| {
            let event = event.ok().filter(|event| !event.need_rescan());
            let any = |test: &dyn Fn(&PathBuf, &PathBuf) -> bool| {
                let concerns = |path| paths.iter().any(|(target, _)| test(path, target));
                event
                    .as_ref()
                    .is_none_or(|event| is_change(event.kind) && event.paths.iter().any(concerns))
            };
            let is_moved = any(&|path, target| target.starts_with(path));
            stale.fetch_or(is_moved, Ordering::SeqCst);
            // Staged files come and go with every repair, and each download.
            let is_staged =
                |path: &PathBuf| path.file_name().is_some_and(crate::disk::is_staging_name);
            if is_moved || any(&|path, target| path.starts_with(target) && !is_staged(path)) {
                // If the channel is full, the keeper has been woken already.
                let _ = wake.try_send(Timestamp::now());
            }
        };
        let kinds = EventKindMask::CORE;
        let config = Config::default()
            .with_follow_symlinks(false)
            .with_event_kinds(kinds);
        let watcher = RecommendedWatcher::new(on_event, config);
        Self {
            watcher,
            targets,
            watched: Vec::new(),
            is_stale,
            changes,
            _sender: sender,
        }
    }

    /// Watches each target that exists, and the nearest folder above it, if they have changed.
    pub fn arm(&mut self, anyway: bool) -> Result<(), String> {
        let watcher = self.watcher.as_mut().map_err(|error| error.to_string())?;
        if !self.is_stale.swap(false, Ordering::SeqCst) && !anyway {
            return Ok(());
        }
        for path in self.watched.drain(..) {
            // It may have gone with its folder.
            let _ = watcher.unwatch(&path);
        }
        let mut watch = |path: &std::path::Path, mode| {
            if self.watched.iter().all(|watched| watched != path) {
                watcher.watch(path, mode)?;
                self.watched.push(path.into());
            }
            notify::Result::Ok(())
        };
        let armed = self.targets.iter().try_for_each(|(target, mode)| {
            // From the top down, so that a folder made meanwhile is seen from the one above it.
            let folders: Vec<_> = target.ancestors().skip(1).collect();
            let nearest = folders
                .iter()
                .position(|folder| folder.is_dir())
                .unwrap_or(0);
            for folder in folders
                .iter()
                .take(nearest + 1)
                .rev()
                .filter(|folder| folder.is_dir())
            {
                watch(folder, RecursiveMode::NonRecursive)?;
            }
            match target.symlink_metadata() {
                Ok(found) if found.is_dir() => watch(target, *mode),
                _ => Ok(()),
            }
        });
        self.is_stale.fetch_or(armed.is_err(), Ordering::SeqCst);
        armed.map_err(|error| error.to_string())
    }

    /// Waits up to `longest` for a change, then for it to settle, and in any case until `earliest`.
    /// Returns the time of the first notification, if there was one.
    pub fn wait(&self, earliest: Instant, longest: Duration) -> Option<Timestamp> {
        let first_notification = self.changes.recv_timeout(longest).ok();
        let mut is_changing = first_notification.is_some();
        let latest = Instant::now() + LONGEST_SETTLING;
        while is_changing && Instant::now() < latest {
            is_changing = self.changes.recv_timeout(QUIET).is_ok();
        }
        std::thread::sleep(earliest.saturating_duration_since(Instant::now()));
        first_notification
    }
}

fn is_change(kind: EventKind) -> bool {
    match kind {
        EventKind::Access(access) => access == AccessKind::Close(AccessMode::Write),
        _ => true,
    }
}
