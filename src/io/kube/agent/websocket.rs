//! A WebSocket as a stream of bytes.

use std::future::ready;
use std::io;

use bytes::Bytes;
use futures::{SinkExt, StreamExt, TryStreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
pub use tokio_tungstenite::tungstenite::handshake::derive_accept_key as accept_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_util::io::{CopyToBytes, SinkWriter, StreamReader};

/// A message is at most a few HTTP/2 frames of 16 KiB.
const MAX_MESSAGE: usize = 1 << 20;
/// A hub has one for each agent.
const READ_BUFFER: usize = 4 << 10;

/// `on_read` is called for each message that arrives.
pub async fn byte_stream(
    upgraded: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    role: Role,
    on_read: impl Fn() + Send + Unpin + 'static,
) -> impl AsyncRead + AsyncWrite + Send + Unpin + 'static {
    let config = WebSocketConfig::default()
        .read_buffer_size(READ_BUFFER)
        .max_frame_size(Some(MAX_MESSAGE))
        .max_message_size(Some(MAX_MESSAGE));
    let socket = WebSocketStream::from_raw_socket(upgraded, role, Some(config)).await;
    let (sink, stream) = socket.split();
    let data = stream
        .map_err(io::Error::other)
        .try_filter_map(move |message| {
            on_read();
            ready(Ok(message.is_binary().then(|| message.into_data())))
        });
    let sink = sink.sink_map_err(io::Error::other);
    let sink = sink.with(|bytes: Bytes| ready(io::Result::Ok(Message::Binary(bytes))));
    tokio::io::join(
        StreamReader::new(data),
        SinkWriter::new(CopyToBytes::new(sink)),
    )
}
