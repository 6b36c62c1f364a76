//! A named pipe by which one process wakes another. inotify would allow a user only 128 by default.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::Result;
use rustix::fs::{CWD, Mode, OFlags};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

pub struct Bell(pub(super) PathBuf);

pub struct Ear(pipe::Receiver);

impl Bell {
    pub(super) fn create(&self) -> Result<()> {
        Ok(rustix::fs::mkfifoat(CWD, &self.0, Mode::RUSR | Mode::WUSR)?)
    }

    /// Does nothing when nobody listens, so a listener begins by looking for itself.
    pub fn ring(&self) {
        let mut options = OpenOptions::new();
        options.write(true).custom_flags(OFlags::NONBLOCK.bits().cast_signed());
        let _ = options.open(&self.0).and_then(|mut bell| bell.write(b"!"));
    }

    pub fn listen(&self) -> Result<Ear> {
        Ok(Ear(pipe::OpenOptions::new().read_write(true).open_receiver(&self.0)?))
    }
}

impl Ear {
    pub async fn rung(&mut self) {
        let _ = self.0.read(&mut [0; 256]).await;
    }
}
