//! The append-only file that a recording writes, which others can follow and which survives a kill.
//!
//! Its first line is the manifest so far, in JSON. Each frame after it is a little-endian `u32` length, a [`Part`], and
//! one [`Event`] in MessagePack. The recorder holds a lock on the file, so a journal that can be locked is abandoned.

use std::fs::{File, TryLockError};
use std::io::{BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Context;
use deeds_schema::Manifest;
use sha2::{Digest, Sha256};

use super::redaction::{drop_tool_output, redact_arguments, redact_event};
use super::trace::parse_manifest;
use super::{Event, private_file};
use crate::progress::Task;
use crate::text::hexadecimal;

const FILE_NAME: &str = "journal";
const BUFFER_BYTES: usize = 256 << 10;

/// Lets a reader skip the events that it has no use for without decoding them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// The agent's log, and what amends other events or the manifest.
    Context = 1,
    Execs = 2,
    /// The other kernel tables.
    Activity = 3,
    /// The model's traffic.
    Traffic = 4,
}

impl Event {
    fn part(&self) -> Part {
        match self {
            Self::Exec(_) => Part::Execs,
            Self::File(_)
            | Self::Net(_)
            | Self::Pipe(_)
            | Self::Output(_)
            | Self::SyscallTotal(_)
            | Self::SyscallCall(_) => Part::Activity,
            Self::Digest(_) => Part::Activity,
            Self::ModelCall(_) => Part::Traffic,
            _ => Part::Context,
        }
    }
}

pub struct Journal {
    file: File,
    buffer: Vec<u8>,
    no_output: bool,
    /// Of all that has been written.
    written: Sha256,
}

impl Journal {
    pub(super) fn create(directory: &Path, manifest: &Manifest) -> std::io::Result<Self> {
        // It gets its name only once it is locked and has its first line, so nobody takes it for abandoned or damaged.
        let (file, temporary) = tempfile::Builder::new()
            .make_in(directory, |path| private_file().read(true).create_new(true).open(path))?
            .into_parts();
        file.lock()?;
        let mut manifest = manifest.clone();
        redact_arguments(&mut manifest.command);
        let mut journal = Self {
            file,
            buffer: serde_json::to_vec(&manifest)?,
            no_output: manifest.no_output,
            written: Sha256::new(),
        };
        journal.buffer.push(b'\n');
        journal.flush()?;
        temporary.persist_noclobber(directory.join(FILE_NAME))?;
        Ok(journal)
    }

    /// Secrets are taken out here, since every table is made from the journal.
    pub fn append(&mut self, mut event: Event) -> std::io::Result<()> {
        match &mut event {
            Event::Output(_) | Event::OutputSoFar(_) if self.no_output => return Ok(()),
            Event::Entry(entry) if self.no_output => drop_tool_output(entry),
            _ => {}
        }
        redact_event(&mut event);
        let start = self.buffer.len();
        self.buffer.extend([0, 0, 0, 0, event.part() as u8]);
        rmp_serde::encode::write(&mut self.buffer, &event).map_err(std::io::Error::other)?;
        let length = (self.buffer.len() - start - 5) as u32;
        self.buffer[start..start + 4].copy_from_slice(&length.to_le_bytes());
        if self.buffer.len() < BUFFER_BYTES { Ok(()) } else { self.flush() }
    }

    pub fn flush(&mut self) -> std::io::Result<()> {
        self.file.write_all(&self.buffer)?;
        self.written.update(&self.buffer);
        self.buffer.clear();
        Ok(())
    }

    /// Whether the file holds just what was written to it. The agent may have the same rights to it.
    pub fn is_as_written(&self) -> bool {
        let found = (&self.file).rewind().and_then(|()| crate::disk::sha256(&self.file));
        found.is_ok_and(|found| found == hexadecimal(&self.written.clone().finalize()))
    }

    /// Keeps the lock, so that nobody else finishes the trace meanwhile.
    pub fn into_reader(self, directory: &Path) -> JournalReader {
        JournalReader { path: directory.join(FILE_NAME), file: self.file }
    }
}

pub enum JournalState {
    Absent,
    /// Another process is recording, or finishing the trace.
    Live(JournalReader),
    /// The reader now holds the lock.
    Abandoned(JournalReader),
}

pub struct JournalReader {
    path: PathBuf,
    file: File,
}

impl JournalReader {
    pub fn open(directory: &Path) -> anyhow::Result<JournalState> {
        let path = directory.join(FILE_NAME);
        let file = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(JournalState::Absent),
            opened => opened.with_context(|| format!("cannot read {}", path.display()))?,
        };
        match file.try_lock() {
            // Its last holder may have finished the trace after the file was opened.
            Ok(()) if !path.exists() => Ok(JournalState::Absent),
            Ok(()) => Ok(JournalState::Abandoned(Self { path, file })),
            Err(TryLockError::WouldBlock) => Ok(JournalState::Live(Self { path, file })),
            Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("cannot lock {}", path.display())),
        }
    }

    /// Whether a recorder is still writing this trace.
    pub fn is_live(directory: &Path) -> anyhow::Result<bool> {
        Ok(matches!(Self::open(directory)?, JournalState::Live(_)))
    }

    /// The manifest as it was when the recording began.
    pub fn manifest(&self) -> anyhow::Result<Manifest> {
        parse_manifest(&self.rewind()?.0, &self.path)
    }

    /// The trace's directory.
    pub fn directory(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// The file's present length. Passes that stop there all see the same events, even of a live recording.
    pub fn length(&self) -> std::io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    /// Calls `visit` with the events of these parts, in order. A frame that is cut short or damaged ends the journal.
    pub fn read(
        &self,
        length: u64,
        parts: &[Part],
        visit: impl FnMut(Event) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.read_range(0..length, parts, visit).map(drop)
    }

    /// The same from 0, or from what an earlier call returned: the end of its last whole frame.
    pub fn read_range(
        &self,
        Range { start, end: length }: Range<u64>,
        parts: &[Part],
        mut visit: impl FnMut(Event) -> anyhow::Result<()>,
    ) -> anyhow::Result<u64> {
        let (first_line, mut reader) = self.rewind()?;
        let mut position = start.max(first_line.len() as u64);
        reader.seek(SeekFrom::Start(position))?;
        let (mut header, mut frame) = ([0; 5], Vec::new());
        let task = Task::begin("reading the journal", length.saturating_sub(position));
        while position + 5 <= length {
            reader.read_exact(&mut header)?;
            let [size @ .., part] = header;
            let size = u32::from_le_bytes(size);
            let end = position + 5 + u64::from(size);
            if size == 0 || end > length {
                break;
            }
            if parts.iter().any(|&wanted| wanted as u8 == part) {
                frame.resize(size as usize, 0);
                reader.read_exact(&mut frame)?;
                let Ok(event) = rmp_serde::from_slice(&frame) else { break };
                visit(event)?;
            } else {
                reader.seek_relative(size.into())?;
            }
            task.advance(end - position);
            position = end;
        }
        Ok(position)
    }

    pub fn try_clone(&self) -> std::io::Result<Self> {
        Ok(Self { path: self.path.clone(), file: self.file.try_clone()? })
    }

    pub fn remove(self) -> anyhow::Result<()> {
        match std::fs::remove_file(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.with_context(|| format!("cannot remove {}", self.path.display())),
        }
    }

    fn rewind(&self) -> anyhow::Result<(Vec<u8>, BufReader<&File>)> {
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, &self.file);
        let mut first_line = Vec::new();
        let read = reader.rewind().and_then(|()| reader.read_until(b'\n', &mut first_line));
        read.with_context(|| format!("cannot read {}", self.path.display()))?;
        Ok((first_line, reader))
    }
}

pub(super) fn exists_in(directory: &Path) -> bool {
    directory.join(FILE_NAME).exists()
}
