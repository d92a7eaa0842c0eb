//! Makes the bytes and the manifests of merged layers.
//!
//! The base is packed once. Any other stack starts from that, and redoes only the paths that its
//! layers touch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use bytes::Bytes;
use policyseal_shared::manifest::{self, Manifest, ManifestError, Mode};
use policyseal_shared::{BundlePath, Digest, Os, json, limits};
use rayon::prelude::*;

use super::clients::{self, Role};
use super::managed_dir::{self, PLACEHOLDER};
use super::splice::Splicer;
use super::{Bundle, Content, File, Finding, Json, Span, config, file, pins, toml};

#[derive(Clone)]
pub struct Blob {
    pub entry: manifest::File,
    pub bytes: Bytes,
}

/// What one file comes to on each system.
#[derive(Clone)]
pub struct Blobs([Blob; 3]);

/// The files that some layers set.
#[derive(Default)]
pub struct Packed(BTreeMap<BundlePath, Blobs>);

/// The base, ready to have other layers laid over it.
pub struct Packer<'a> {
    pub base: Packed,
    base_pins: Vec<&'static str>,
    leave_alone: &'a BTreeSet<BundlePath>,
    splicers: BTreeMap<Os, OnceLock<Option<Splicer>>>,
}

impl<'a> Packer<'a> {
    pub fn new(base: &Bundle<'_>, leave_alone: &'a BTreeSet<BundlePath>) -> Self {
        let paths = base.layers.iter().flat_map(|layer| layer.files.keys());
        Self {
            base: Packed::of(base, paths),
            base_pins: base.list_pinned_variables(),
            leave_alone,
            splicers: Os::ALL.map(|os| (os, OnceLock::new())).into(),
        }
    }

    /// The files in which `bundle` differs from the base, if it stays within the limits.
    pub fn pack(&self, bundle: &Bundle<'_>) -> Result<Packed, Box<Finding>> {
        let layers = bundle.layers.iter().skip(1);
        let written = layers.flat_map(|layer| layer.files.keys());
        let removed_from = bundle.removed_entries.iter().map(|(path, _)| path);
        // A layer that adds only instructions changes the settings too, through their pins.
        let settings_path = pins::get_settings_path();
        let repinned = settings_path.filter(|_| bundle.list_pinned_variables() != self.base_pins);
        let own = Packed::of(bundle, written.chain(removed_from).chain(&repinned));
        let is_base = bundle.layers.len() == 1;
        let changed = if is_base { &self.base } else { &own };
        for (path, blobs) in &changed.0 {
            let mut lengths = bundle.systems.iter().map(|&os| blobs.on(os).entry.length);
            if let Some(document) = bundle.document(path)
                && lengths.any(|length| length > limits::SETTINGS_BYTES)
            {
                return Err(Box::new(file::too_large(document.origin.file())));
            }
        }
        // New names can collide and larger files can pass a limit. Nothing else can go wrong.
        let adds_names = own.0.keys().any(|path| !self.base.has(path));
        let lengths = self
            .base
            .0
            .values()
            .chain(own.0.values())
            .map(Blobs::largest);
        if is_base || adds_names || lengths.sum::<u64>() > limits::BUNDLE_BYTES {
            // The longest path makes the largest files.
            let longest = |&os: &Os| clients::PRIMARY.client().managed_dir(os).len();
            let os = bundle
                .systems
                .iter()
                .copied()
                .max_by_key(longest)
                .unwrap_or(Os::HOST);
            self.manifest(&own, os)
                .map_err(|error| refusal(bundle, &error))?;
        }
        Ok(own)
    }

    /// The manifest of each of the bundle's systems, with its hash.
    pub fn seal(
        &self,
        bundle: &Bundle<'_>,
        own: &Packed,
    ) -> Result<Vec<(Os, Digest, Bytes)>, Box<Finding>> {
        let mut files = self.base.0.values().chain(own.0.values());
        let is_uniform = files.all(|Blobs([a, b, c])| a.entry == b.entry && b.entry == c.entry);
        let mut sealed: Vec<(Os, Digest, Bytes)> = Vec::new();
        for &os in &bundle.systems {
            let (digest, bytes) = match sealed.first() {
                Some((_, digest, bytes)) if is_uniform => (*digest, bytes.clone()),
                _ => {
                    let bytes = self
                        .serialise(own, os)
                        .map_err(|error| refusal(bundle, &error))?;
                    (Digest::of(&bytes), bytes.into())
                }
            };
            sealed.push((os, digest, bytes));
        }
        Ok(sealed)
    }

    /// `pack` has validated `own`, so splicing may take the place of making a manifest.
    fn serialise(&self, own: &Packed, os: Os) -> Result<Vec<u8>, ManifestError> {
        let splicer = self.splicers.get(&os).filter(|_| !own.0.is_empty());
        let make = || Splicer::new(&self.manifest(&Packed::default(), os).ok()?);
        let splicer = splicer.and_then(|splicer| splicer.get_or_init(make).as_ref());
        let files = own.files(os).map(|(path, blob)| (path, blob.entry));
        match splicer.and_then(|splicer| splicer.with(files)) {
            Some(bytes) => Ok(bytes),
            None => Ok(self.manifest(own, os)?.to_bytes()),
        }
    }

    fn manifest(&self, own: &Packed, os: Os) -> Result<Manifest, ManifestError> {
        let entry = |(path, blobs): (&BundlePath, &Blobs)| (path.clone(), blobs.on(os).entry);
        let mut files: BTreeMap<_, _> = self.base.0.iter().map(entry).collect();
        files.extend(own.0.iter().map(entry));
        Manifest::new(files, self.leave_alone.clone())
    }
}

impl Packed {
    /// Packs the files of `bundle` at `paths`, which may repeat.
    fn of<'a>(bundle: &Bundle<'_>, paths: impl Iterator<Item = &'a BundlePath>) -> Self {
        let paths: BTreeSet<_> = paths.collect();
        let paths: Vec<_> = paths.into_iter().collect();
        let pack = |&path: &&BundlePath| Some((path.clone(), Blobs::at(bundle, path)?));
        Self(paths.par_iter().with_min_len(16).filter_map(pack).collect())
    }

    pub fn files(&self, os: Os) -> impl Iterator<Item = (&BundlePath, &Blob)> {
        self.0.iter().map(move |(path, blobs)| (path, blobs.on(os)))
    }

    pub fn has(&self, path: &BundlePath) -> bool {
        self.0.contains_key(path)
    }
}

impl Blobs {
    fn at(bundle: &Bundle<'_>, path: &BundlePath) -> Option<Self> {
        if let Some(document) = bundle.compile_document(path) {
            return Some(Self::of_document(path, &document));
        }
        let last = bundle.file(path.as_str())?;
        let parts = bundle.parts(path);
        if last.role != Role::Instructions || parts.len() == 1 {
            return Some(last.blobs.get_or_init(|| Self::of_file(last)).clone());
        }
        let parts = parts.iter().map(|file| file.text().trim_end());
        let parts: Vec<_> = parts.filter(|text| !text.is_empty()).collect();
        Some(Self::of_text(
            path,
            &(parts.join("\n\n") + "\n"),
            Mode::Regular,
        ))
    }

    fn of_file(file: &File) -> Self {
        match &file.content {
            Content::Bytes(bytes) => Self::same(Blob::new(bytes.clone(), file.mode)),
            _ => Self::of_text(&file.path, file.text(), file.mode),
        }
    }

    fn of_text(path: &BundlePath, text: &str, mode: Mode) -> Self {
        match text.contains(PLACEHOLDER) {
            true => {
                Self(Os::ALL.map(|os| Blob::new(managed_dir::expand_file(path, text, os), mode)))
            }
            false => Self::same(Blob::new(text.to_owned(), mode)),
        }
    }

    fn of_document(path: &BundlePath, document: &Json) -> Self {
        let expanded = Os::ALL.map(|os| managed_dir::expand_document(path, document, os));
        let blob = |document: &Json| {
            if path.is_toml() {
                return Blob::new(toml::to_string(document), Mode::Regular);
            }
            // Indented for whoever reads it on a device, as long as the client will take that.
            let pretty = serde_json::to_string_pretty(document)
                .ok()
                .map(|text| text + "\n");
            let pretty = pretty.filter(|text| text.len() as u64 <= limits::SETTINGS_BYTES);
            Blob::new(
                pretty.unwrap_or_else(|| json::to_string(document)),
                Mode::Regular,
            )
        };
        match &expanded {
            [linux, macos, windows] if linux == macos && macos == windows => {
                Self::same(blob(linux))
            }
            _ => Self(expanded.each_ref().map(blob)),
        }
    }

    fn same(blob: Blob) -> Self {
        Self([blob.clone(), blob.clone(), blob])
    }

    fn on(&self, os: Os) -> &Blob {
        let Self([linux, macos, windows]) = self;
        match os {
            Os::Linux => linux,
            Os::Macos => macos,
            Os::Windows => windows,
        }
    }

    fn largest(&self) -> u64 {
        self.0
            .iter()
            .map(|blob| blob.entry.length)
            .max()
            .unwrap_or(0)
    }
}

impl Blob {
    fn new(bytes: impl Into<Bytes>, mode: Mode) -> Self {
        let bytes = bytes.into();
        let entry = manifest::File::of(&bytes, mode);
        Self { entry, bytes }
    }
}

fn refusal(bundle: &Bundle<'_>, error: &ManifestError) -> Box<Finding> {
    let (code, file) = match error {
        ManifestError::Collision(_, path) | ManifestError::FileAndFolder(path) => {
            ("bad-path", bundle.file(path))
        }
        ManifestError::ShippedAndLeftAlone(path) => ("config", bundle.file(path.as_str())),
        _ => ("limit", None),
    };
    let top = || bundle.layers.last()?.files.values().flatten().next();
    let name = file
        .or_else(top)
        .map_or(config::NAME, |file| &file.source.name);
    let message = format!("The bundle cannot be made: {error}.");
    Box::new(Finding::fatal(code, &Span::of_file(name), message))
}
