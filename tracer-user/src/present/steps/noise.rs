//! Which rows a person would not miss: caches, probing, and temporary files.

use deeds_schema::{File, FileOp, Net};
use foldhash::{HashMap, HashSet};

use crate::config::FileKinds;
use crate::paths;

/// Writing to these changes nothing that lasts. `/proc/sys` and disks are not among them.
const DEVICES: &[&str] = &["/dev/null", "/dev/zero", "/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/fd"];

/// Feed it every row in order, and then filter them.
pub struct Noise<'a> {
    kinds: &'a FileKinds,
    workspace: &'a str,
    /// What the tree made and has not removed yet, with the step that made it.
    made: HashMap<String, Option<String>>,
    temporary: HashSet<String>,
    /// Removed paths that had mattered. Making and removing them once more does not undo that.
    missed: HashSet<String>,
}

impl<'a> Noise<'a> {
    pub fn new(workspace: &'a str, kinds: &'a FileKinds) -> Self {
        let (made, temporary, missed) = Default::default();
        Self { kinds, workspace, made, temporary, missed }
    }

    pub fn learn(&mut self, row: &File) {
        match (row.op, &row.to_path) {
            _ if row.errno != 0 => {}
            (FileOp::Create | FileOp::Mkdir | FileOp::Symlink, _) => self.make(&row.path, row),
            (FileOp::Link, Some(new)) => self.make(new, row),
            (FileOp::Delete | FileOp::Rmdir, _) => self.remove(&row.path, row),
            (FileOp::Rename, Some(new)) => {
                self.remove(&row.path, row);
                self.temporary.remove(new);
            }
            _ => {}
        }
    }

    /// None for noise.
    pub fn filter(&self, row: File) -> Option<File> {
        (!self.includes(&row)).then(|| self.simplify(row))
    }

    /// A temporary file that was renamed into place becomes one write.
    pub fn simplify(&self, row: File) -> File {
        match &row.to_path {
            Some(new) if row.op == FileOp::Rename && row.errno == 0 && self.is_temporary(&row.path) => {
                File { op: FileOp::Write, path: new.clone(), to_path: None, ..row }
            }
            _ => row,
        }
    }

    pub fn includes(&self, row: &File) -> bool {
        let is_probing = match row.op {
            _ if row.errno == libc::EEXIST => true,
            FileOp::Read => row.errno == libc::ENOENT || !paths::is_within(&row.path, self.workspace),
            _ => row.errno == libc::ENOENT && !paths::is_within(&row.path, self.workspace),
        };
        let other_name = row.new_name();
        is_probing || std::iter::once(&row.path).chain(other_name).all(|path| self.is_dull(path))
    }

    /// Looking up any user's name first tries a daemon's socket, which most machines lack.
    pub fn is_probing(row: &Net) -> bool {
        row.errno == libc::ENOENT && row.addr.as_ref().is_some_and(|socket| socket.ends_with("/nscd/socket"))
    }

    /// Whether a file was made only to be renamed or deleted.
    fn is_temporary(&self, path: &str) -> bool {
        paths::ancestors(path).any(|above| self.temporary.contains(above))
    }

    fn is_dull(&self, path: &str) -> bool {
        let relative = paths::relative_to(path, self.workspace);
        let top = relative.and_then(|relative| relative.split('/').next());
        let is_about_a_process = paths::relative_to(path, "/proc").is_some_and(|rest| !rest.starts_with("sys"));
        is_about_a_process
            || DEVICES.iter().any(|device| paths::is_within(path, device))
            || top.is_some_and(|top| self.kinds.is_output_directory(top))
            || relative.unwrap_or(path).split('/').any(|name| self.kinds.is_foreign_directory(name))
            || self.is_temporary(path)
    }

    fn make(&mut self, path: &str, row: &File) {
        self.temporary.remove(path);
        self.made.insert(path.to_owned(), row.call_id.clone());
    }

    /// In the workspace, a file that one step makes and a later one removes is part of the story.
    fn remove(&mut self, path: &str, row: &File) {
        let made_by = self.made.remove(path);
        let was_brief = made_by.is_some_and(|step| step == row.call_id || !paths::is_within(path, self.workspace));
        let fate = if was_brief && !self.missed.contains(path) { &mut self.temporary } else { &mut self.missed };
        fate.insert(path.to_owned());
    }
}
