//! Where a path lies, and whether what is there is the run's own work.

use std::cmp::Reverse;
use std::hash::BuildHasher;

use deeds_schema::{File, FileOp, Manifest};
use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};

use super::images::Image;
use crate::config::Config;
use crate::config::conditions::Anchors;
use crate::paths;

const READ_SLOTS: usize = 1 << 14;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Zone {
    Workspace,
    Temporary,
    Home,
    /// In the temporary directory that holds the workspace.
    Beside,
    Elsewhere,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Maker {
    /// It was there before, under this name or another.
    Nobody,
    Run,
    Supplier,
}

pub struct Ground {
    config: &'static Config,
    pub anchors: Anchors,
    /// The innermost first.
    zones: Vec<(String, Zone)>,
    /// The files that the agent was given to write to.
    given: Vec<String>,
    /// By a hash of the path. What lies under a directory has its maker, unless it has one of its own here.
    makers: HashMap<u64, Maker>,
    edited: HashSet<u64>,
    /// Hashes of recent reads. A rename does not say whether it replaced a file, but editors read one first.
    read: Vec<u64>,
    /// The hash of the latest file that was deleted and was not the run's. To make it again is to edit it.
    last_deleted: Option<u64>,
}

/// One path that a row changes.
pub struct Change<'a> {
    pub path: &'a str,
    pub row: &'a File,
    pub zone: Zone,
    pub is_removal: bool,
    /// Whether the run made it, or is making it.
    pub is_own: bool,
    /// Whether it is in something that a supplier made, such as another checkout.
    pub is_supplied: bool,
    /// False for build output, dependencies, caches, agents' state and temporary files.
    pub is_work: bool,
    /// Whether it is a cache or an agent's state.
    pub is_state: bool,
}

impl Change<'_> {
    pub fn is_to_project(&self) -> bool {
        self.is_work && self.zone == Zone::Workspace
    }
}

impl Ground {
    pub fn new(config: &'static Config, manifest: &Manifest) -> Self {
        let anchors = Anchors::of(manifest);
        let temporary = || config.flows.temporary.iter().chain(&anchors.temporary);
        let mut zones = vec![(anchors.workspace.clone(), Zone::Workspace)];
        zones.extend(temporary().map(|directory| (directory.clone(), Zone::Temporary)));
        zones.extend(anchors.home.iter().filter(|home| home.len() > 1).map(|home| (home.clone(), Zone::Home)));
        zones.sort_by_key(|(directory, _)| Reverse(directory.len()));
        let (makers, edited, given, last_deleted) = Default::default();
        let mut ground =
            Self { config, anchors, zones, given, makers, edited, last_deleted, read: vec![0; READ_SLOTS] };
        if let Some(above) = paths::parent(&manifest.workspace).filter(|above| ground.zone(above) == Zone::Temporary) {
            ground.zones.push((above.into(), Zone::Beside));
            ground.zones.sort_by_key(|(directory, _)| Reverse(directory.len()));
        }
        ground.renew(manifest);
        ground
    }

    pub fn renew(&mut self, manifest: &Manifest) {
        self.given = manifest.logs.iter().map(|log| &log.path).chain(&manifest.outputs).cloned().collect();
    }

    pub fn is_given(&self, path: &str) -> bool {
        self.given.iter().any(|given| given == path)
    }

    pub fn survey<'a>(&self, path: &'a str, row: &'a File, is_removal: bool) -> Change<'a> {
        let (zone, maker) = (self.zone(path), self.maker(path));
        let is_new = match row.op {
            FileOp::Create | FileOp::Symlink | FileOp::Link => true,
            FileOp::Rename => !is_removal && !self.was_read(path),
            _ => false,
        };
        let is_state = self.is_state(path, zone);
        let is_work = !is_state && zone != Zone::Temporary && !self.is_derived(path) && !self.is_record(path);
        let (is_own, is_supplied) = (is_new || maker != Maker::Nobody, maker == Maker::Supplier);
        Change { path, row, zone, is_removal, is_own, is_supplied, is_work, is_state }
    }

    /// Outside the workspace, a directory that is named like build output may be anything.
    pub fn is_routine(&self, path: &str) -> bool {
        let zone = self.zone(path);
        let is_byproduct =
            || self.in_workspace(path).is_some_and(|inside| self.config.flows.byproducts.matches(inside));
        zone == Zone::Temporary || self.is_state(path, zone) || is_byproduct() || path.contains(".git/")
    }

    fn is_state(&self, path: &str, zone: Zone) -> bool {
        let flows = &self.config.flows;
        flows.agent_state.hold(path, &self.anchors)
            || !matches!(zone, Zone::Workspace | Zone::Beside) && flows.caches.hold(path, &self.anchors)
    }

    /// Takes in a row that succeeded.
    pub fn record(&mut self, row: &File, image: &Image) {
        let (key, new_maker) = (hash(&row.path), if image.is_supplier { Maker::Supplier } else { Maker::Run });
        match (row.op, &row.to_path) {
            (FileOp::Read, _) => self.read[key as usize % READ_SLOTS] = key,
            (FileOp::Delete | FileOp::Rmdir, _) => {
                self.last_deleted = (row.op == FileOp::Delete && !self.is_own(&row.path)).then_some(key);
                self.makers.remove(&key);
            }
            (FileOp::Create, _) if self.last_deleted == Some(key) => self.note_edit(&row.path, image),
            // Git replaces a file by removing it and making another.
            (FileOp::Create | FileOp::Symlink, _) if image.is_git && self.is_in_workspace(&row.path) => {}
            (FileOp::Create | FileOp::Symlink | FileOp::Mkdir, _) => self.set_maker(&row.path, new_maker),
            (FileOp::Link, Some(new)) => self.set_maker(new, new_maker),
            (FileOp::Rename, Some(new)) => {
                let maker = if self.was_read(new) { self.maker(new) } else { self.maker(&row.path) };
                self.makers.remove(&key);
                self.set_maker(new, maker);
                self.note_edit(new, image);
            }
            (FileOp::Write | FileOp::Truncate, _) => self.note_edit(&row.path, image),
            _ => {}
        }
    }

    /// Whether it is part of the recording, which `deeds.toml` is not.
    pub fn is_record(&self, path: &str) -> bool {
        self.anchors.own_files.iter().any(|own| paths::is_within(path, own) && !own.ends_with(".toml"))
    }

    pub fn is_own(&self, path: &str) -> bool {
        self.maker(path) != Maker::Nobody
    }

    pub fn was_edited(&self, path: &str) -> bool {
        self.edited.contains(&hash(path))
    }

    pub fn in_workspace<'a>(&self, path: &'a str) -> Option<&'a str> {
        paths::relative_to(path, &self.anchors.workspace)
    }

    pub fn in_home<'a>(&self, path: &'a str) -> Option<&'a str> {
        paths::relative_to(path, self.anchors.home.as_ref()?)
    }

    pub fn shown(&self, path: &str) -> String {
        match (self.zone(path), self.in_home(path)) {
            (Zone::Home, Some(inside)) => format!("~/{inside}"),
            _ => paths::shown_from(path, &self.anchors.workspace).into(),
        }
    }

    fn zone(&self, path: &str) -> Zone {
        let innermost = self.zones.iter().find(|(directory, _)| paths::is_within(path, directory));
        innermost.map_or(Zone::Elsewhere, |&(_, zone)| zone)
    }

    fn is_in_workspace(&self, path: &str) -> bool {
        self.in_workspace(path).is_some()
    }

    fn is_derived(&self, path: &str) -> bool {
        let innermost = self.zones.iter().find_map(|(directory, _)| paths::relative_to(path, directory));
        let (inside, kinds) = (innermost.unwrap_or(path), &self.config.files);
        let mut directories = inside.rsplit('/').skip(1);
        directories.any(|name| kinds.is_foreign_directory(name) || kinds.is_output_directory(name))
            || self.config.flows.byproducts.matches(inside)
    }

    fn maker(&self, path: &str) -> Maker {
        paths::ancestors(path).find_map(|path| self.makers.get(&hash(path))).copied().unwrap_or(Maker::Nobody)
    }

    fn set_maker(&mut self, path: &str, maker: Maker) {
        let around = paths::parent(path).map_or(Maker::Nobody, |directory| self.maker(directory));
        match (around == Maker::Nobody) == (maker == Maker::Nobody) {
            true => drop(self.makers.remove(&hash(path))),
            false => drop(self.makers.insert(hash(path), maker)),
        }
    }

    fn note_edit(&mut self, path: &str, image: &Image) {
        if !image.is_git && self.is_in_workspace(path) && !self.is_own(path) {
            self.edited.insert(hash(path));
        }
    }

    fn was_read(&self, path: &str) -> bool {
        let key = hash(path);
        self.read[key as usize % READ_SLOTS] == key
    }
}

pub fn hash(text: &str) -> u64 {
    FixedState::default().hash_one(text)
}
