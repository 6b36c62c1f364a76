//! Becoming a control client without crashing the tmux server.
//!
//! A client introduces itself in several messages. From the one that says "control mode" to the one
//! that says "done", the server writes notifications through a null pointer: it dies, with every
//! agent, if any client detaches or any session changes just then. So we record what the installed
//! tmux would say, and say it ourselves with those two in a single write.

use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use tokio::io::{AsyncWriteExt, Interest};
use tokio::net::{UnixListener, UnixStream};

use super::Tmux;

// The kinds of message in tmux's protocol 8, which every version since 2.0 speaks.
const MODE: [u32; 2] = [100, 111];
const WITH_A_FILE: [u32; 2] = [104, 110];
const VARIABLE: u32 = 105;
const DONE: u32 = 106;
const COMMAND: u32 = 200;
/// All else that a server sends to a control client tells it to leave.
const READY_OR_FLAGS: [u32; 2] = [207, 218];
const HEADER: usize = 16;

struct Message {
    kind: u32,
    bytes: Vec<u8>,
}

/// A read stops short at a file, which tokio's own `read_exact` takes to mean that nothing is left.
async fn fill(socket: &UnixStream, mut buffer: &mut [u8]) -> Result<()> {
    while !buffer.is_empty() {
        let count = socket
            .async_io(Interest::READABLE, || Ok(rustix::io::read(socket, &mut *buffer)?))
            .await?;
        ensure!(count > 0, "tmux hung up");
        buffer = &mut buffer[count..];
    }
    Ok(())
}

async fn read_message(socket: &UnixStream) -> Result<Message> {
    let mut bytes = vec![0; HEADER];
    fill(socket, &mut bytes).await?;
    let kind = u32::from_ne_bytes(bytes[..4].try_into()?);
    // Versions differ in what follows these two bytes of the length.
    bytes.resize(usize::from(u16::from_ne_bytes(bytes[4..6].try_into()?)).max(HEADER), 0);
    fill(socket, &mut bytes[HEADER..]).await?;
    Ok(Message { kind, bytes })
}

async fn record(server: &Path, arguments: &[&str]) -> Result<Vec<Message>> {
    // Beside the server's socket, where a path is short enough for one.
    let folder = server.parent().unwrap_or(server);
    let listener = tempfile::Builder::new().make_in(folder, |path| UnixListener::bind(path))?;
    let mut command = Tmux::At(listener.path().into()).command();
    let mut client = command.args(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let socket = tokio::select! {
        accepted = listener.as_file().accept() => accepted?.0,
        status = client.wait() => bail!("tmux ended with {}", status?),
    };
    ensure!(
        socket.peer_cred()?.uid() == rustix::process::geteuid().as_raw(),
        "another user answered for tmux"
    );
    let mut messages = Vec::<Message>::new();
    while messages.last().is_none_or(|message| message.kind != COMMAND) {
        messages.push(read_message(&socket).await?);
    }
    client.kill().await?;
    Ok(messages)
}

/// Our line to the server. Dropping it detaches.
pub struct Line(UnixStream);

impl Line {
    /// Returns when the server wants us gone, or has gone itself.
    pub async fn dismissed(self) {
        while read_message(&self.0)
            .await
            .is_ok_and(|message| READY_OR_FLAGS.contains(&message.kind))
        {}
    }
}

/// Does what `tmux ARGUMENTS` would. Also returns the stream that would be its input and output.
pub async fn greet(server: &Path, arguments: &[&str]) -> Result<(Line, UnixStream)> {
    let (mut first, mut last) = (Vec::new(), Vec::new());
    for message in record(server, arguments).await? {
        match message.kind {
            VARIABLE => {}
            kind if MODE.contains(&kind) || kind == DONE || kind == COMMAND => {
                last.extend(message.bytes)
            }
            _ => first.push(message),
        }
    }
    let (ours, theirs) = UnixStream::pair()?;
    let mut socket = UnixStream::connect(server).await.context("tmux is not running")?;
    for Message { kind, bytes } in first {
        let (files, mut space) =
            ([theirs.as_fd()], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        let send = || {
            let mut attached = SendAncillaryBuffer::new(&mut space);
            if WITH_A_FILE.contains(&kind) {
                attached.push(SendAncillaryMessage::ScmRights(&files));
            }
            Ok(sendmsg(&socket, &[IoSlice::new(&bytes)], &mut attached, SendFlags::NOSIGNAL)?)
        };
        socket.async_io(Interest::WRITABLE, send).await?;
    }
    socket.write_all(&last).await?;
    Ok((Line(socket), ours))
}
