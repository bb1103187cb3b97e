//! The collector's loop: it hands the drain's records to the sink, and says when that must catch up.
//!
//! Nothing that fails here stops the agent. It only leaves a gap in the trace.

use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use deeds_schema::{Gap, Manifest, Timestamp};
use tokio::time::{Interval, MissedTickBehavior};

use super::Plan;
use super::checkpointer::Occasion;
use super::live::{self, Bell, Depth, Follower, Levers};
use super::otlp::Inbox;
use super::sink::Sink;
use crate::capture::{Decoder, Link};
use crate::clock;
use crate::store::{Event, NewTrace};

/// How often the logs are read and the journal is flushed.
const TICK: Duration = Duration::from_millis(100);
/// The same while checkpoints are kept, since the end of a step must be noticed before the next changes much.
const ALERT_TICK: Duration = Duration::from_millis(2);

pub struct Recorder {
    /// None once the drain has ended.
    link: Option<Link>,
    decoder: Decoder,
    tick: Interval,
    sink: Sink,
    /// None if there is no live socket.
    bell: Option<Bell>,
    /// What the bell asked for, if it has had no answer yet.
    catching_up: Option<Depth>,
    /// When the drain was last asked for a mark, if that is yet to come.
    marked_at: Option<Timestamp>,
    pub levers: Levers,
    /// The guard's decisions, and what is done through the socket.
    control_events: Receiver<Event>,
}

impl Recorder {
    pub fn start(link: Link, place: &NewTrace, manifest: &Manifest, plan: &Plan) -> anyhow::Result<Self> {
        let sink = Sink::create(place, manifest, plan)?;
        let mut tick = tokio::time::interval(if plan.checkpoints.is_some() { ALERT_TICK } else { TICK });
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let ((events, control_events), (brake, desk, is_ending)) = (channel(), Default::default());
        let (decoder, bell, catching_up, marked_at) = Default::default();
        let levers = Levers { brake, desk, events, is_ending };
        Ok(Self { link: Some(link), decoder, tick, sink, bell, catching_up, marked_at, levers, control_events })
    }

    pub fn read_also(&mut self, inbox: Option<Inbox>) {
        self.sink.read_also(inbox);
    }

    /// Starts a thread, so the signals that deeds watches must have been blocked.
    pub fn serve(&mut self, socket: std::io::Result<live::Socket>) -> anyhow::Result<Follower> {
        let (bell, follower) = socket?.serve(&self.sink.directory, self.levers.clone())?;
        self.bell = Some(bell);
        Ok(follower)
    }

    /// Removes a trace whose command never started.
    pub fn discard(self) {
        self.sink.discard();
    }

    pub async fn record_until<T>(&mut self, end: impl Future<Output = T>) -> T {
        let mut end = std::pin::pin!(end);
        loop {
            tokio::select! {
                biased;
                outcome = &mut end => return outcome,
                () = self.advance() => {}
            }
        }
    }

    /// Records all that has happened so far.
    pub async fn record_backlog(&mut self) {
        self.link.iter_mut().for_each(Link::request_mark);
        while self.link.as_ref().is_some_and(Link::awaits_mark) {
            self.advance().await;
        }
    }

    /// Records until every process has exited, the drain is gone, or `interruption` comes.
    pub async fn record_tree(&mut self, interruption: impl Future) {
        let follow = async {
            while self.link.is_some() && !self.decoder.tree_has_ended() {
                self.advance().await;
            }
        };
        tokio::select! {
            biased;
            _ = interruption => {}
            () = follow => {}
        }
    }

    /// Detaches the probes and completes the journal.
    pub async fn stop(mut self, exit_code: Option<i32>, signal: Option<i32>) -> Sink {
        let is_ending = self.levers.is_ending.clone();
        while is_ending.load(Ordering::Acquire) && self.bell.is_some() {
            self.advance().await;
        }
        self.bell = None;
        self.levers.desk.close();
        self.levers.brake.release();
        let stopped_at = clock::now();
        // If the drain is gone, receiving says so.
        self.link.iter_mut().for_each(Link::stop);
        while self.link.is_some() {
            self.advance().await;
        }
        let mut sink = self.sink;
        sink.add_all(self.decoder.finish());
        sink.add_all(self.control_events.try_iter());
        sink.end(stopped_at, exit_code, signal);
        sink
    }

    /// Handles one tick, or one batch of records. Nothing is lost if this is cancelled.
    async fn advance(&mut self) {
        let received = async { Some(self.link.as_mut()?.receive(&mut self.decoder).await) };
        // A mark that is on its way says nothing of what has happened since it was asked for.
        let rung = async { self.bell.as_mut().filter(|_| self.marked_at.is_none())?.rung().await };
        tokio::select! {
            biased;
            _ = self.tick.tick() => {
                self.sink.add_all(self.decoder.settled());
                self.sink.add_all(self.control_events.try_iter());
                self.sink.poll();
            }
            Some(depth) = rung => self.catching_up = Some(depth),
            Some(outcome) = received => self.received(outcome),
        }
        let is_snapshot_due = self.sink.is_snapshot_due();
        if self.marked_at.is_none() && (is_snapshot_due || self.catching_up >= Some(Depth::Kernel)) {
            self.marked_at = Some(clock::now());
            self.link.iter_mut().for_each(Link::request_mark);
        }
        if self.link.as_ref().is_some_and(Link::awaits_mark) {
            return;
        }
        if let Some(marked_at) = self.marked_at.take() {
            self.sink.add_all(self.decoder.so_far());
            match self.catching_up >= Some(Depth::Snapshot) {
                true => self.sink.snapshot(marked_at, Occasion::Hook),
                false if is_snapshot_due => self.sink.snapshot(marked_at, Occasion::Result),
                false => {}
            }
        }
        if let Some(depth) = self.catching_up.take() {
            self.catch_up(depth);
        }
    }

    /// Puts all that happened before the bell rang into the journal.
    fn catch_up(&mut self, depth: Depth) {
        self.sink.add_all(self.control_events.try_iter());
        self.sink.catch_up(depth == Depth::Digests);
        // A journal that lacks events and does not say so must not be judged.
        self.bell.take_if(|bell| self.sink.has_failed() || bell.answer().is_err());
    }

    fn received(&mut self, outcome: std::io::Result<bool>) {
        match outcome {
            Ok(true) => self.sink.add_all(self.decoder.settled()),
            Ok(false) => self.sink.signer = self.link.take().map(Link::into_signer),
            Err(error) => {
                self.link = None;
                self.sink.add_all([Event::Gap(Gap::interrupted(self.decoder.last_time(), error.to_string()))]);
            }
        }
    }
}
