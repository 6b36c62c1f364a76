//! The user behind a TCP connection, as the kernel tells it.

use std::net::SocketAddr;

use axum::extract::connect_info::Connected;
use axum::serve::IncomingStream;
use netlink_packet_core::{NLM_F_REQUEST, NetlinkHeader, NetlinkMessage, NetlinkPayload};
use netlink_packet_sock_diag::SockDiagMessage;
use netlink_packet_sock_diag::constants::{AF_INET, AF_INET6, IPPROTO_TCP, TCP_LISTEN};
use netlink_packet_sock_diag::inet::{ExtensionFlags, InetRequest, SocketId, StateFlags};
use netlink_sys::{Socket, protocols::NETLINK_SOCK_DIAG};
use tokio::net::TcpListener;

#[derive(Debug, Clone, Copy)]
pub struct Peer {
    /// The other end is a socket on this machine that belongs to our own user.
    pub is_owner: bool,
}

impl Connected<IncomingStream<'_, TcpListener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, TcpListener>) -> Self {
        // Streamed events are small and must not wait for an acknowledgement.
        let _ = stream.io().set_nodelay(true);
        let uid = stream.io().local_addr().ok().and_then(|ours| uid(*stream.remote_addr(), ours));
        Self { is_owner: uid == Some(rustix::process::geteuid().as_raw()) }
    }
}

/// The owner of the socket at `theirs` that is connected to `ours`.
fn uid(theirs: SocketAddr, ours: SocketAddr) -> Option<u32> {
    let source_address = theirs.ip().to_canonical();
    let mut header = NetlinkHeader::default();
    header.flags = NLM_F_REQUEST;
    let question = SockDiagMessage::InetRequest(InetRequest {
        family: if source_address.is_ipv4() { AF_INET } else { AF_INET6 },
        protocol: IPPROTO_TCP,
        extensions: ExtensionFlags::empty(),
        states: StateFlags::all(),
        socket_id: SocketId {
            source_address,
            source_port: theirs.port(),
            destination_address: ours.ip().to_canonical(),
            destination_port: ours.port(),
            interface_id: 0,
            cookie: [0xff; 8], // any socket
        },
    });
    let mut message = NetlinkMessage::new(header, question.into());
    message.finalize();
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);

    let socket = Socket::new(NETLINK_SOCK_DIAG).ok()?;
    socket.send(&bytes, 0).ok()?;
    let (reply, _) = socket.recv_from_full().ok()?;
    match NetlinkMessage::deserialize(&reply).ok()?.payload {
        // A closed socket has no inode and claims uid 0. When no connection matches, the kernel
        // offers a listener on the same port instead.
        NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(found))
            if found.header.inode != 0 && found.header.state != TCP_LISTEN =>
        {
            Some(found.header.uid)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    #[test]
    fn only_an_open_connection_has_an_owner() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let ours = listener.local_addr().unwrap();
        let client = TcpStream::connect(ours).unwrap();
        let (_server, theirs) = listener.accept().unwrap();
        assert_eq!(super::uid(theirs, ours), Some(rustix::process::geteuid().as_raw()));
        drop(client);
        assert_eq!(super::uid(theirs, ours), None);
        assert_eq!(super::uid(ours, "127.0.0.1:1".parse().unwrap()), None, "a listener");
    }
}
