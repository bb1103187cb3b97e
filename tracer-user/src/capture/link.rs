//! The session's end of the socket to its drain.

use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::socket::{MsgFlags, send};
use sha2::{Digest, Sha256};
use tokio::io::AsyncReadExt;

use super::protocol::{self, Reply, Sealing, pop_frame};
use super::{Decoder, Obstacle, Request};
use crate::store::seal::Signer;
use crate::text::hexadecimal;

const PATIENCE: Duration = Duration::from_secs(30);
const BUFFER_BYTES: usize = 512 << 10;

pub struct Link {
    socket: tokio::net::UnixStream,
    buffer: Vec<u8>,
    awaits_mark: bool,
    is_stopped: bool,
    /// Of every frame that has been received.
    chain: Sha256,
}

impl Link {
    /// Returns when the probes are attached. Needs a tokio runtime.
    pub fn open(socket: UnixStream, request: &Request) -> Result<Self, Obstacle> {
        let broken =
            |error| Obstacle::new(format!("the privileged part of deeds failed: {error}"), "Run `deeds doctor`.");
        protocol::send(&socket, request).and_then(|()| protocol::receive::<Reply>(&socket)).map_err(broken)??;
        let socket = socket.set_nonblocking(true).and_then(|()| socket.try_into()).map_err(broken)?;
        Ok(Self {
            socket,
            buffer: Vec::with_capacity(BUFFER_BYTES),
            awaits_mark: false,
            is_stopped: false,
            chain: Sha256::new(),
        })
    }

    /// Waits for records and decodes them. False once the drain has sent its last; an error if it died first.
    ///
    /// Nothing is lost if this is cancelled.
    pub async fn receive(&mut self, decoder: &mut Decoder) -> std::io::Result<bool> {
        if self.socket.read_buf(&mut self.buffer).await? == 0 {
            return Err(std::io::Error::other("the privileged part of deeds ended early"));
        }
        decoder.synchronise_clock();
        let mut unread = self.buffer.as_slice();
        let mut goes_on = true;
        while let Some(record) = pop_frame(&mut unread) {
            match record {
                [] => goes_on = false,
                protocol::MARK => self.awaits_mark = false,
                record => decoder.decode(record),
            }
        }
        let consumed = self.buffer.len() - unread.len();
        self.chain.update(&self.buffer[..consumed]);
        self.buffer.drain(..consumed);
        Ok(goes_on)
    }

    /// Asks the drain for all that has happened so far. If it is gone, receiving says so.
    pub fn request_mark(&mut self) {
        self.awaits_mark = true;
        self.order(protocol::MARK);
    }

    /// Whether some of that is still to be received.
    pub fn awaits_mark(&self) -> bool {
        self.awaits_mark
    }

    /// Asks the drain to detach the probes and send what is left.
    pub fn stop(&mut self) {
        self.order(protocol::STOP);
        self.is_stopped = true;
    }

    /// For when the drain has sent its last.
    pub fn into_signer(self) -> Signer<'static> {
        let (chain, socket) = (hexadecimal(&self.chain.finalize()), self.socket.into_std());
        Box::new(|manifest_sha256| {
            let ask = |socket: UnixStream| {
                socket.set_nonblocking(false).and_then(|()| socket.set_read_timeout(Some(PATIENCE)))?;
                protocol::send(&socket, &Sealing { chain, manifest_sha256: manifest_sha256.into() })?;
                protocol::receive(&socket)
            };
            socket
                .and_then(ask)
                .unwrap_or_else(|error| Err(format!("the privileged part of deeds did not sign: {error}")))
        })
    }

    fn order(&self, order: &[u8]) {
        if !self.is_stopped {
            let _ = send(self.socket.as_raw_fd(), order, MsgFlags::MSG_NOSIGNAL);
        }
    }
}
