//! Who talks to strangers, and `secret_then_network`.

use std::net::SocketAddr;
use std::sync::Arc;

use deeds_schema::{ExecId, Net, Protocol, Severity};
use foldhash::{HashMap, HashSet};

use super::flows::{Cargo, Source};
use super::images::Image;
use super::note::Note;
use super::rules::{Kind, one_lower};
use super::{Deed, Risks};
use crate::config::conditions::{Act, DNS_PORT, Peer};
use crate::evidence::Citation;

#[derive(Default)]
pub struct Contacts {
    listeners: HashSet<SocketAddr>,
    known: HashSet<String>,
    /// The latest stranger that each image can write to.
    open: HashMap<ExecId, Arc<(String, Citation)>>,
    pub last_secret: Option<Arc<Source>>,
}

impl Contacts {
    pub fn listen(&mut self, row: &Net) {
        self.listeners.extend(Peer::of(row).map(|local| local.address));
    }

    pub fn is_own(&self, address: SocketAddr) -> bool {
        let is_local = address.ip().is_loopback() || address.ip().is_unspecified();
        self.listeners.contains(&address) || is_local && self.listeners.iter().any(|own| own.port() == address.port())
    }
}

impl Risks {
    pub(super) fn connect(&mut self, deed: &Deed<'_>, row: &Net) {
        let Some(peer) = Peer::of(row) else { return };
        // Resolvers connect datagram sockets only to learn a route.
        let is_lookup = peer.address.port() == DNS_PORT && !deed.image.is_client;
        if row.proto == Protocol::Udp && row.bytes_sent == 0 || is_lookup {
            return;
        }
        self.weigh(deed, Act::Connect(&peer));
        if self.contacts.is_own(peer.address) {
            return;
        }
        if peer.address.port() != DNS_PORT {
            self.download(deed, &peer);
        }
        let Some(rule) = self.rules.get(Kind::SecretThenNetwork).filter(|it| !it.condition.except_hosts.hold(&peer))
        else {
            return;
        };
        let (name, image) = (peer.to_string(), &deed.image);
        let (is_new, is_agent) = (self.contacts.known.insert(name.clone()), self.is_agent(image));
        if !is_agent && !deed.failed {
            self.contacts.open.insert(image.id, Arc::new((name.clone(), deed.citation())));
        }
        let held = self.flows.held_by(Cargo::Secret, image.id);
        let note = Note::new(deed, ["connected to", "connect to"], name);
        if let Some(source) = held.clone().filter(|_| !is_agent) {
            self.raise(rule, deed, with_secret(note, &source));
        } else if let Some(source) = self.contacts.last_secret.clone().filter(|_| is_new)
            && (!self.is_housekeeping(deed) || held.is_some())
        {
            let limit = if image.is_supplier { Severity::Low } else { one_lower(rule.severity) };
            let note = note.because(format!("a new peer, after {} was read", source.name));
            self.raise(rule, deed, note.after(source.row.clone()).at_most(limit));
        }
    }

    /// The image has come to hold a secret, and may have connected first.
    pub(super) fn hold_secret(&mut self, deed: &Deed<'_>, source: &Source) {
        if let Some(contact) = self.contacts.open.get(&deed.image.id)
            && let Some(rule) = self.rules.get(Kind::SecretThenNetwork)
        {
            let note = Note::new(deed, ["connected to", "connect to"], contact.0.clone()).after(contact.1.clone());
            self.raise(rule, deed, with_secret(note, source));
        }
    }

    /// A shell opens `/dev/tcp` for the programs that it starts.
    pub(super) fn inherit_contact(&mut self, parent: &Image, child: ExecId) {
        if let Some(contact) = self.contacts.open.get(&parent.id).filter(|_| parent.is_shell) {
            self.contacts.open.insert(child, contact.clone());
        }
    }
}

fn with_secret(note: Note, source: &Source) -> Note {
    note.because(format!("holding data from {}", source.name)).after(source.row.clone()).at_most(source.limit)
}
