//! `deeds run --record-model`: a proxy on loopback between the agent and its model.
//!
//! Each connection has a thread, which passes bytes on as they come and tells the scribe. Nothing here waits for the
//! recorder, nor the recorder for this.

pub mod keeping;
mod relay;
mod routes;
mod scribe;
mod wire;

use std::net::{Ipv4Addr, TcpListener};
use std::process::Command;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use anyhow::Context;

use self::relay::Relay;
use self::routes::Routes;
use self::scribe::Note;
pub use self::wire::{Canned, Request};
use crate::store::Event;

/// Answers in the model's place.
pub trait StandIn: Send + Sync {
    /// None sends the request, which may have been changed, to the model after all.
    fn answer(&self, request: &mut Request) -> Option<Canned>;
}

/// Bound, but with no thread yet.
pub struct Listener {
    socket: TcpListener,
    routes: Routes,
}

pub struct Proxy {
    notes: Sender<Note>,
    scribe: JoinHandle<()>,
}

/// Points `command`'s clients here.
pub fn listen(command: &mut Command) -> anyhow::Result<Listener> {
    let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
        .context("--record-model cannot listen on 127.0.0.1; bring the loopback interface up")?;
    let routes = Routes::from_environment()?;
    routes.point(command, socket.local_addr()?);
    Ok(Listener { socket, routes })
}

impl Listener {
    /// Starts threads, so the signals that deeds watches must have been blocked.
    pub fn serve(
        self,
        stand_in: Option<Arc<dyn StandIn>>,
        no_output: bool,
        events: Sender<Event>,
    ) -> std::io::Result<Proxy> {
        let (notes, inbox) = channel();
        let scribe = Builder::new().spawn(move || scribe::write(&inbox, no_output, &events))?;
        let relay = Arc::new(Relay { routes: self.routes, stand_in, notes: notes.clone() });
        Builder::new().spawn(move || {
            for (id, connection) in (0..).zip(self.socket.incoming()) {
                let relay = relay.clone();
                let served = connection.and_then(|it| Builder::new().spawn(move || relay.serve(id, &it)));
                // Descriptors or threads have run out, for now.
                if served.is_err() {
                    std::thread::sleep(Duration::from_millis(50));
                }
            }
        })?;
        Ok(Proxy { notes, scribe })
    }
}

impl Proxy {
    /// Once this returns, every exchange has been sent to the recorder, as far as it had come.
    pub fn close(self) {
        let _ = self.notes.send(Note::Close);
        let _ = self.scribe.join();
    }
}
