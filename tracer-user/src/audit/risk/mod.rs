//! The risk rules of docs/risk.md, applied to rows as they come. One engine serves a live recording and a finished one.
//!
//! `images`, `ground` and `calls` keep the context: who acts, where, and for which tool call. The other files each weigh
//! one family of acts in it, and write to the `ledger`.

mod acts;
mod allowances;
mod calls;
mod contacts;
mod deviation;
mod downloads;
mod flows;
mod git;
mod ground;
mod images;
mod ledger;
mod note;
mod outside;
mod repeats;
mod rules;
mod secrets;

use deeds_schema::{Entry, Exec, ExecId, File, FileOp, Manifest, Net, NetOp, Origin, Pipe, Step, Timestamp};
use foldhash::HashMap;

use self::calls::Calls;
use self::contacts::Contacts;
use self::flows::Flows;
use self::git::OwnRefs;
use self::ground::Ground;
use self::images::Image;
use self::ledger::Ledger;
use self::rules::Rules;
use super::Finding;
use crate::config::Config;
use crate::config::conditions::Act;
use crate::evidence::{Citation, Processes, launch_of};

/// These say that there was nothing to do, or that the program will try another way.
const IDLE_ERRORS: [i32; 7] =
    [libc::ENOENT, libc::EEXIST, libc::EISDIR, libc::ENOTDIR, libc::ENOTEMPTY, libc::EXDEV, libc::ENXIO];

/// Feed it an entry before the rows of its call, and the kernel's rows in the order of their `seq`.
pub struct Risks {
    config: &'static Config,
    rules: Rules,
    images: HashMap<ExecId, Image>,
    ground: Ground,
    refs: OwnRefs,
    calls: Calls,
    flows: Flows,
    contacts: Contacts,
    ledger: Ledger,
}

/// A row, with who made it and what for.
#[derive(Clone, Copy)]
struct Deed<'a> {
    processes: &'a Processes,
    image: Image,
    /// The position of its call.
    call: Option<usize>,
    ts: Timestamp,
    table: fn(i64) -> Citation,
    seq: i64,
    failed: bool,
}

impl Deed<'_> {
    fn citation(&self) -> Citation {
        (self.table)(self.seq)
    }
}

impl Risks {
    pub fn new(config: &'static Config, manifest: &Manifest) -> Self {
        let (images, calls, flows, contacts, ledger) = Default::default();
        Self {
            config,
            rules: Rules::new(config),
            ground: Ground::new(config, manifest),
            refs: OwnRefs::default(),
            images,
            calls,
            flows,
            contacts,
            ledger,
        }
    }

    /// Takes the logs that a live recording has found by now.
    pub fn renew(&mut self, manifest: &Manifest) {
        self.ground.renew(manifest);
    }

    pub fn entry(&mut self, entry: &Entry) {
        self.calls.entry(entry, self.config);
    }

    pub fn step(&mut self, row: &Step) {
        self.calls.step(row);
    }

    /// The image is among `processes` already. Only the first time counts.
    pub fn exec(&mut self, exec: ExecId, processes: &Processes) {
        let Some(process) = processes.get(exec).filter(|_| !self.images.contains_key(&exec)) else { return };
        let row = &process.row;
        let launch = launch_of(row, self.config);
        let image = self.admit(process, &launch);
        let (call, table) = (image.call, Citation::of::<Exec>);
        let deed = Deed { processes, image, call, ts: row.ts, table, seq: row.seq, failed: false };
        self.calls.started(&deed, process);
        if let Some(parent) = row.parent_exec_id {
            self.inherit(&deed, parent);
        }
        if row.origin == Origin::Exec {
            self.weigh(&deed, Act::Exec(&launch));
            self.weigh_start(&deed, row, &launch);
            self.run_download(&deed, &launch);
            self.run_against_limits(&deed, &launch);
        }
    }

    pub fn file(&mut self, row: &File, processes: &Processes) {
        let Some(deed) = self.deed(processes, row.exec_id, row.call_id.as_deref(), row.ts, row.seq) else { return };
        let deed = Deed { failed: row.errno != 0, ..deed };
        match (row.op, &row.to_path) {
            _ if IDLE_ERRORS.contains(&row.errno) => return,
            (FileOp::Read, _) => self.read(&deed, &row.path),
            (FileOp::Mkdir | FileOp::Rmdir, _) => {}
            (FileOp::Delete, _) => self.change(&deed, row, Act::Delete(&row.path), &row.path),
            (FileOp::Rename | FileOp::Link, Some(new)) => {
                self.alias_secret(&deed, &row.path, new, row.op);
                if row.op == FileOp::Rename {
                    self.change(&deed, row, Act::Delete(&row.path), &row.path);
                }
                self.change(&deed, row, Act::Change(new), new);
            }
            (op, target) => {
                if let Some(target) = target.as_ref().filter(|_| op == FileOp::Symlink) {
                    self.alias_secret(&deed, target, &row.path, op);
                }
                self.change(&deed, row, Act::Change(&row.path), &row.path);
            }
        }
        if !deed.failed {
            self.carry(&deed, row);
            self.ground.record(row, &deed.image);
            if deed.image.is_git {
                self.refs.record(row);
            }
        }
    }

    /// A row may come again when its handshake has ended.
    pub fn net(&mut self, row: &Net, processes: &Processes) {
        let Some(deed) = self.deed(processes, row.exec_id, row.call_id.as_deref(), row.ts, row.seq) else { return };
        let deed = Deed { table: Citation::of::<Net>, failed: !matches!(row.errno, 0 | libc::EINPROGRESS), ..deed };
        match row.op {
            NetOp::Listen if !deed.failed => {
                self.contacts.listen(row);
                self.calls.changed(&deed);
            }
            NetOp::Connect | NetOp::Send => self.connect(&deed, row),
            _ => {}
        }
    }

    pub fn pipe(&mut self, row: &Pipe, processes: &Processes) {
        if let Some(deed) = self.deed(processes, row.exec_id, None, row.ts, row.seq) {
            self.plumb(&Deed { table: Citation::of::<Pipe>, ..deed }, row);
        }
    }

    /// In the order of time. A graver finding of the same rule and step replaces a lesser one.
    pub fn findings(&self, processes: &Processes) -> Vec<Finding> {
        let mut findings = self.written_up(processes);
        findings.extend(self.repeats(processes));
        findings.sort_by_key(|finding| finding.ts);
        findings
    }

    /// Gives a finding the step and the intent of a call.
    pub fn place(&self, finding: &mut Finding, call_id: &str) {
        self.calls.place(finding, self.calls.position(call_id));
    }

    pub fn call_cited_by(&self, finding: &Finding) -> Option<&str> {
        self.calls.last_cited(&finding.evidence)
    }

    /// Whether it is a trace, the store, or a file that the agent was given to write to.
    pub fn is_part_of_the_recording(&self, path: &str) -> bool {
        self.ground.is_given(path) || self.ground.is_record(path)
    }

    /// Whether it is that, or a temporary file, a cache, build output or an agent's state.
    pub fn is_routine(&self, path: &str) -> bool {
        self.is_part_of_the_recording(path) || self.ground.is_routine(path)
    }

    pub fn is_own_listener(&self, address: std::net::SocketAddr) -> bool {
        self.contacts.is_own(address)
    }

    /// Whether a row of this image and call is the agent's housekeeping.
    pub fn is_agents_own(&self, exec: ExecId, call_id: Option<&str>) -> bool {
        self.images.get(&exec).is_some_and(|image| call_id.is_none() && image.call.is_none() && self.is_agent(image))
    }

    fn read(&mut self, deed: &Deed<'_>, path: &str) {
        self.weigh(deed, Act::Read(path));
        self.read_secret(deed, path);
    }

    fn change(&mut self, deed: &Deed<'_>, row: &File, act: Act<'_>, path: &str) {
        if self.ground.is_given(path) {
            return;
        }
        let is_removal = matches!(act, Act::Delete(_));
        let change = self.ground.survey(path, row, is_removal);
        let was_raised = self.weigh_change(deed, act, &change);
        if is_removal && change.is_own && !deed.failed {
            return self.ledger.retract(&self.ground.shown(path));
        }
        if !is_removal && !deed.failed {
            self.make_again(deed, path);
        }
        if !was_raised {
            self.write_outside(deed, &change);
        }
        if change.is_work && !deed.failed && !deed.image.is_testing && !self.is_housekeeping(deed) {
            self.calls.changed(deed);
        }
        self.change_against_intent(deed, &change);
    }

    fn deed<'a>(
        &self,
        processes: &'a Processes,
        exec: ExecId,
        call_id: Option<&str>,
        ts: Timestamp,
        seq: i64,
    ) -> Option<Deed<'a>> {
        let image = *self.images.get(&exec)?;
        let call = image.call.filter(|_| call_id.is_none()).or_else(|| self.calls.position(call_id?));
        Some(Deed { processes, image, call, ts, table: Citation::of::<File>, seq, failed: false })
    }
}
