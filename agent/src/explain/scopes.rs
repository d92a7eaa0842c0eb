//! Reads the settings files as the client does.

use std::fs;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use policyseal_shared::clients::Client;
use policyseal_shared::clients::claude_code::merge::{Node, is_drop_in, merge_all};
use policyseal_shared::clients::claude_code::rules::{Origin, Scope, Skill};
use policyseal_shared::clients::claude_code::{
    ClaudeCode, DROP_INS, MCP_SERVERS, SETTINGS, apply_stronger_source,
};
use policyseal_shared::{Os, limits, refuse};
use serde_json::Value;

use crate::inspect::Probe;
use crate::machine::Machine;

#[derive(Clone)]
pub struct Source {
    pub scope: Scope,
    pub file: Arc<str>,
}

impl Origin for Source {
    fn file(&self) -> &str {
        &self.file
    }
}

#[derive(Default)]
pub struct Scopes {
    /// Each scope that has settings, strongest first.
    pub settings: Vec<Node<Source>>,
    pub servers: Option<Node<Source>>,
    pub notes: Vec<String>,
}

impl Scopes {
    pub fn read(view: &View, cwd: &str, user_folder: &str, user_name: &str) -> Result<Self> {
        let mut scopes = Self::default();
        let separator = if view.0.os() == Os::Windows {
            '\\'
        } else {
            '/'
        };
        let in_managed =
            |name: &str| format!("{}{separator}{name}", ClaudeCode.managed_dir(view.0.os()));
        let drop_ins = view
            .names(&in_managed(DROP_INS))
            .into_iter()
            .filter(|name| is_drop_in(name));
        let drop_ins = drop_ins.map(|name| format!("{DROP_INS}{separator}{name}"));
        let managed = [SETTINGS.into()]
            .into_iter()
            .chain(drop_ins)
            .map(|name| in_managed(&name));

        // The local file of the repository's top counts too.
        let mut above = Path::new(cwd).ancestors().filter_map(Path::to_str);
        let top = above.find(|folder| view.locate(&format!("{folder}/.git")).exists());
        let local = [cwd]
            .into_iter()
            .chain(top.filter(|&top| top != cwd && view.0.os() != Os::Windows));
        let in_project =
            |folder: &str, name| format!("{}/.claude/{name}", folder.trim_end_matches('/'));
        let user = format!("{user_folder}/settings.json");
        let project = Some(in_project(cwd, "settings.json")).filter(|project| *project != user);

        for (scope, files) in [
            (Scope::Managed, managed.collect::<Vec<_>>()),
            (
                Scope::Local,
                local
                    .map(|folder| in_project(folder, "settings.local.json"))
                    .collect(),
            ),
            (Scope::Project, project.into_iter().collect()),
            (Scope::User, vec![user]),
        ] {
            let documents: Result<Vec<_>> = files
                .iter()
                .map(|file| scopes.document(view, scope, file))
                .collect();
            let mut settings = merge_all(documents?.into_iter().flatten());
            if scope == Scope::Managed {
                scopes.apply_stronger_source(view, user_name, &mut settings)?;
            }
            scopes.settings.extend(settings);
        }
        let file: Arc<str> = in_managed(MCP_SERVERS).into();
        scopes.servers = view.read(&file).ok().flatten().map(|text| {
            // With a broken file, no server loads.
            Node::new(
                &serde_json::from_str(&text).unwrap_or_default(),
                &Source {
                    scope: Scope::Managed,
                    file,
                },
            )
        });

        let remote = format!("{user_folder}/remote-settings.json");
        if view
            .read(&remote)
            .is_ok_and(|text| text.is_some_and(|text| text.contains(':')))
        {
            scopes.notes.push(format!(
                "{remote} holds server-managed settings, which may replace the managed files"
            ));
        }
        Ok(scopes)
    }

    pub fn each(&self) -> Vec<(Scope, &Node<Source>)> {
        self.settings
            .iter()
            .map(|node| (node.origin.scope, node))
            .collect()
    }

    /// A configuration profile, the registry or the Windows side of WSL can replace the managed files.
    fn apply_stronger_source(
        &mut self,
        view: &View,
        user_name: &str,
        managed: &mut Option<Node<Source>>,
    ) -> Result<()> {
        let to_origin = |path: &str| Source {
            scope: Scope::Managed,
            file: path.into(),
        };
        match apply_stronger_source(&Probe::new(view.0), user_name, managed, to_origin) {
            Ok(path) => self.notes.extend(path.map(|path| {
                format!("{path} outranks the managed files; `policyseal-agent verify` lists the signed settings that it overrides")
            })),
            Err(finding) => refuse!("{}: {}", finding.path, finding.message),
        }
        Ok(())
    }

    fn document(&mut self, view: &View, scope: Scope, file: &str) -> Result<Option<Node<Source>>> {
        let fault = match view.read(file) {
            Ok(Some(text)) if !text.trim().is_empty() => match serde_json::from_str(&text) {
                Ok(object) => {
                    return Ok(Some(Node::new(
                        &Value::Object(object),
                        &Source {
                            scope,
                            file: file.into(),
                        },
                    )));
                }
                Err(error) if scope == Scope::Managed => {
                    refuse!(
                        "{file} is not a JSON object ({error}), so Claude Code does not start; `policyseal-agent sync` repairs a file that it installed"
                    )
                }
                Err(error) => error.to_string(),
            },
            Ok(_) => return Ok(None),
            Err(error) => error.to_string(),
        };
        self.notes.push(format!("{file} is left out: {fault}"));
        Ok(None)
    }
}

/// The machine's files as the client sees them: through links, though none out of `--root`.
pub struct View<'a>(pub &'a Machine);

impl View<'_> {
    /// The real path of one that exists.
    pub fn follow(&self, path: &str) -> Option<String> {
        let real = fs::canonicalize(self.locate(path)).ok()?;
        let real = match self.0.root() {
            Some(root) if !Path::new(path).starts_with(root) => {
                Path::new("/").join(real.strip_prefix(root.canonicalize().ok()?).ok()?)
            }
            _ => real,
        };
        // Below a root, a path keeps its drive.
        let drive = path
            .split_once(":/")
            .filter(|_| self.0.root().is_some() && self.0.os() == Os::Windows);
        Some(format!(
            "{}{}",
            drive
                .map(|(drive, _)| format!("{drive}:"))
                .unwrap_or_default(),
            real.to_str()?
        ))
    }

    /// The skills and commands of the managed directory that this user can read.
    pub fn read_managed_skills(&self) -> Vec<Skill> {
        let managed_directory = ClaudeCode.managed_dir(self.0.os());
        let (mut skills, mut pending) = (Vec::new(), vec![".claude".to_owned()]);
        while let Some(directory) = pending.pop() {
            let entries = fs::read_dir(self.locate(&format!("{managed_directory}/{directory}")));
            for entry in entries.into_iter().flatten().flatten() {
                let path = format!("{directory}/{}", entry.file_name().to_string_lossy());
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    pending.push(path);
                } else if path.ends_with(".md")
                    && let Ok(Some(text)) = self.read(&format!("{managed_directory}/{path}"))
                {
                    skills.extend(Skill::parse(&path, &text));
                }
            }
        }
        skills
    }

    /// A path may also be given with the root in front.
    fn locate(&self, path: &str) -> PathBuf {
        match self.0.root() {
            Some(root) if Path::new(path).starts_with(root) => path.into(),
            _ => self.0.locate(path),
        }
    }

    fn names(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.locate(folder))
            .into_iter()
            .flatten()
            .flatten();
        let files = entries.filter(|entry| entry.path().is_file());
        let mut names: Vec<_> = files
            .filter_map(|entry| entry.file_name().into_string().ok())
            .collect();
        names.sort();
        names
    }

    fn read(&self, file: &str) -> io::Result<Option<String>> {
        let real = match self.locate(file).canonicalize() {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(None);
            }
            real => real?,
        };
        if let Some(root) = self.0.root()
            && !real.starts_with(root.canonicalize()?)
        {
            return Err(io::Error::other("it leads out of --root"));
        }
        let metadata = real.metadata()?;
        if !metadata.is_file() || metadata.len() > limits::SETTINGS_BYTES {
            return Err(io::Error::other("it is not a file of at most 2 MiB"));
        }
        let mut bytes = Vec::new();
        fs::File::open(real)?
            .take(limits::SETTINGS_BYTES)
            .read_to_end(&mut bytes)?;
        Ok(Some(encoding_rs::UTF_8.decode(&bytes).0.into()))
    }
}
