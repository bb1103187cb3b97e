//! The thread that follows the journal and answers requests, one at a time.

use std::io::{BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use deeds_schema::{Intervention, InterventionKind};
use nix::poll::{PollFd, PollFlags, poll};
use serde_json::{Value, json};

use super::Request;
use super::address::{self, Socket};
use super::bell::{self, Bell, Depth};
use super::follower::Follower;
use super::mailbox::Mailbox;
use super::orders::{Done, Order, Status, check_sender, is_member};
use super::view::View;
use crate::clock;
use crate::control::guard::Desk;
use crate::control::tree::{Brake, Tally};
use crate::store::{Event, JournalReader, JournalState};

/// How often the journal is read while nobody asks, so that a question finds little left to do.
const FOLLOWING_MILLIS: u8 = 200;
/// The same, while the end of a step is awaited in the agent's log.
const STEPPING_MILLIS: u8 = 1;
/// Requests are answered in turn, so a client that stalls must not keep the next one waiting.
const CLIENT_PATIENCE: Duration = Duration::from_secs(2);
const REQUEST_BYTES: u64 = 16 << 20;

/// What the server shares with the rest of the session.
#[derive(Clone)]
pub struct Levers {
    pub brake: Brake,
    pub desk: Desk,
    /// To the journal.
    pub events: Sender<Event>,
    /// Set while the tree is being ended, which needs the recording even after the agent has gone.
    pub is_ending: Arc<AtomicBool>,
}

struct Server {
    session: String,
    listener: UnixListener,
    follower: Follower,
    levers: Levers,
    mailbox: Mailbox,
    has_hooks: bool,
    has_tool_hooks: bool,
    /// While it goes on for one step, how many results the agent's log had before.
    stepping_from: Option<usize>,
    interventions: i64,
}

impl Socket {
    /// Needs a tokio runtime.
    pub fn serve(self, trace: &Path, levers: Levers) -> anyhow::Result<(Bell, Follower)> {
        let JournalState::Live(journal) = JournalReader::open(trace)? else { bail!("the journal is gone") };
        let (bell, rope) = bell::hang(self.name)?;
        let session = journal.manifest()?.session_id;
        let follower = Follower::new(View::new(journal)?, rope);
        let (mailbox, has_hooks, has_tool_hooks, stepping_from, interventions) = Default::default();
        let (listener, shared) = (self.listener, follower.clone());
        let server = Server {
            session,
            listener,
            follower,
            levers,
            mailbox,
            has_hooks,
            has_tool_hooks,
            stepping_from,
            interventions,
        };
        std::thread::Builder::new().name("deeds-live".into()).spawn(|| server.run())?;
        Ok((bell, shared))
    }
}

impl Server {
    fn run(mut self) -> anyhow::Result<()> {
        while self.follower.follow()? {
            let awaited = self.stepping_from.filter(|_| !self.has_tool_hooks);
            let patience = if awaited.is_some() { STEPPING_MILLIS } else { FOLLOWING_MILLIS };
            if poll(&mut [PollFd::new(self.listener.as_fd(), PollFlags::POLLIN)], patience) == Ok(1) {
                self.serve_one();
            } else if awaited.is_some() && Some(self.results()?) > awaited {
                self.pause()?;
            }
        }
        Ok(())
    }

    fn serve_one(&mut self) {
        let Some((mut client, _)) = self.listener.accept().ok().filter(|(client, _)| address::is_trusted(client))
        else {
            return;
        };
        let reply = self.reply_to(&client).map_err(|error| format!("{error:#}"));
        // The client may have given up.
        let _ = client.write_all(json!(reply).to_string().as_bytes());
        self.levers.is_ending.store(false, Ordering::Release);
    }

    fn reply_to(&mut self, client: &UnixStream) -> anyhow::Result<Value> {
        client.set_read_timeout(Some(CLIENT_PATIENCE))?;
        client.set_write_timeout(Some(CLIENT_PATIENCE))?;
        let request = serde_json::from_reader(BufReader::new(client.take(REQUEST_BYTES)))
            .context("the recording cannot read the request; it may be another version of deeds")?;
        Ok(match request {
            Request::Stop(stop) => {
                self.has_hooks = true;
                json!(self.follower.ask(Depth::Digests, |view| Ok((view.decide(stop)?, self.mailbox.collect(view)?)))?)
            }
            Request::Messages { after_tool_call } => {
                (self.has_hooks, self.has_tool_hooks) = (true, self.has_tool_hooks || after_tool_call);
                if after_tool_call && self.stepping_from.is_some() {
                    self.pause()?;
                }
                json!(self.follower.ask(Depth::Snapshot, |view| self.mailbox.collect(view))?)
            }
            Request::Verdicts(words) => {
                json!(self.follower.ask(Depth::Digests, |view| view.verdicts(words.as_deref()))?)
            }
            Request::Reckon(extent) => self
                .follower
                .ask(Depth::Digests, |view| Ok(json!((view.reckon(extent)?, Vec::from_iter(view.decisions())))))?,
            Request::Membership => json!(is_member(client, &self.follower.census()?)?),
            Request::Status => {
                let session = self.session.clone();
                json!(Status { session, paused: self.levers.brake.is_on(), held: self.levers.desk.waiting() })
            }
            Request::Order { order, relayed_from } => {
                check_sender(client, relayed_from, &self.follower.census()?)?;
                json!(self.obey(order)?)
            }
        })
    }

    fn obey(&mut self, order: Order) -> anyhow::Result<Done> {
        let mut done = Done { has_hooks: self.has_hooks, ..Done::default() };
        match order {
            Order::Pause => done.tally = self.pause()?,
            Order::Resume { for_one_step } => {
                let is_paused = self.levers.brake.is_on();
                ensure!(is_paused || !for_one_step, "the run is not paused; `deeds pause` it first");
                self.stepping_from = for_one_step.then(|| self.results()).transpose()?;
                if is_paused {
                    self.record(InterventionKind::Resume, None);
                }
                done.tally = self.levers.brake.release();
            }
            Order::Stop => {
                self.levers.is_ending.store(true, Ordering::Release);
                self.record(InterventionKind::Stop, None);
                done.tally = self.levers.brake.end(&mut || self.follower.census())?;
            }
            Order::Tell(text) => {
                self.record(InterventionKind::Tell, Some(text.clone()));
                self.mailbox.post(text);
            }
            Order::Answer { id, answer } => done.call = Some(self.levers.desk.answer(id, answer)?),
        }
        Ok(done)
    }

    fn pause(&mut self) -> anyhow::Result<Tally> {
        let was_paused = self.levers.brake.is_on();
        self.stepping_from = None;
        let paused = self.levers.brake.pause(&mut || self.follower.census());
        if paused.is_err() {
            self.levers.brake.release();
        } else if !was_paused {
            self.record(InterventionKind::Pause, None);
        }
        paused
    }

    fn results(&self) -> anyhow::Result<usize> {
        self.follower.ask(Depth::Logs, |view| Ok(view.results))
    }

    fn record(&mut self, action: InterventionKind, text: Option<String>) {
        self.interventions += 1;
        let row = Intervention { seq: self.interventions, ts: clock::now(), action, text };
        let _ = self.levers.events.send(Event::Intervention(row));
    }
}
