//! One HTTP/2 connection. It uses `h2` directly: hyper's client adds a task and 17 KiB of queues.
//!
//! `h2` never shrinks its frame buffers, and a hub keeps thousands of connections for days. GETs
//! and socket reads are therefore paced, so that those buffers stay small. For the same reason the
//! HPACK dynamic table for responses is disabled.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use bytes::Bytes;
use h2::client::{Builder, SendRequest};
use h2::{Ping, PingPong, Reason, RecvStream};
use http::header::CONTENT_LENGTH;
use http::{Method, Request, Response};
use hyper::body::Frame;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::Semaphore;
use tokio::task::yield_now;
use tokio::time::{Instant, sleep_until, timeout};

use super::dial::Stream;
use crate::io::kube::lock;
use crate::io::kube::timer::coalesce;

/// Together these notice a silent link within 25 seconds.
const PING_AFTER: Duration = Duration::from_secs(15);
const PING_TIMEOUT: Duration = Duration::from_secs(10);

/// At most this many GETs start together. The next waits for one's response, or for `MAX_BURST_WAIT`.
const MAX_BURST: usize = 4;
const MAX_BURST_WAIT: Duration = Duration::from_millis(250);
/// After a read of this size, the requests get to take their frames before the next.
const YIELD_AFTER_BYTES: usize = 4096;

#[derive(Clone)]
pub struct Sender {
    requests: SendRequest<Bytes>,
    shared: Arc<Shared>,
}

struct Shared {
    burst: Semaphore,
    last_read: Mutex<Instant>,
    is_silent: AtomicBool,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it stopped answering pings")]
    Silent,
    #[error(transparent)]
    NotSent(h2::Error),
    #[error(transparent)]
    Failed(h2::Error),
}

impl Error {
    /// It never left, or the server says that it did not take it (RFC 9113, section 8.7).
    pub fn was_turned_away(&self) -> bool {
        match self {
            Self::Silent => false,
            Self::NotSent(_) => true,
            Self::Failed(cause) => match cause.reason() {
                Some(Reason::NO_ERROR) => cause.is_remote() && cause.is_go_away(),
                Some(Reason::REFUSED_STREAM) => cause.is_remote(),
                _ => false,
            },
        }
    }
}

impl Sender {
    /// The connection's task ends with its last sender and response. Its errors reach the requests.
    pub async fn handshake(stream: Stream) -> Result<Self, h2::Error> {
        let shared = Arc::new(Shared {
            burst: Semaphore::new(MAX_BURST),
            last_read: Mutex::new(Instant::now()),
            is_silent: AtomicBool::new(false),
        });
        let socket = Socket {
            stream,
            shared: Arc::clone(&shared),
            must_yield: false,
        };
        let (requests, connection) = Builder::new()
            .initial_window_size(2 << 20)
            .initial_connection_window_size(5 << 20)
            .initial_max_send_streams(100)
            .max_header_list_size(16 << 10)
            .header_table_size(0)
            .enable_push(false)
            .handshake(socket)
            .await?;
        let (mut connection, own) = (Box::new(connection), Arc::clone(&shared));
        tokio::spawn(async move {
            let pings = connection.ping_pong();
            tokio::select! {
                biased;
                _ = &mut connection => {}
                Some(()) = until_silent(pings, &own) => own.is_silent.store(true, Relaxed),
            }
        });
        Ok(Self { requests, shared })
    }

    pub fn is_closed(&mut self) -> bool {
        let context = &mut Context::from_waker(Waker::noop());
        matches!(self.requests.poll_ready(context), Poll::Ready(Err(_)))
    }

    pub async fn send(self, request: Request<Bytes>) -> Result<Response<Body>, Error> {
        let Self {
            mut requests,
            shared,
        } = self;
        // A write never waits here: it has been checked against its fence already.
        let permit = match *request.method() {
            Method::GET => shared.burst.acquire().await.ok(),
            _ => None,
        };
        let (mut head, body) = request.into_parts();
        if !body.is_empty() {
            head.headers.insert(CONTENT_LENGTH, body.len().into());
        }
        let (response, mut stream) = requests
            .send_request(Request::from_parts(head, ()), body.is_empty())
            .map_err(Error::NotSent)?;
        if !body.is_empty() {
            // If the stream has failed already, so does the response.
            stream.send_data(body, true).ok();
        }
        let mut response = pin!(response);
        let early = timeout(MAX_BURST_WAIT, &mut response).await;
        drop(permit);
        let response = match early {
            Ok(response) => response,
            Err(_) => response.await,
        };
        let response = response.map_err(|error| shared.explain(error))?;
        Ok(response.map(|stream| Body { stream, shared }))
    }
}

impl Shared {
    fn explain(&self, error: h2::Error) -> Error {
        match self.is_silent.load(Relaxed) {
            true => Error::Silent,
            false => Error::Failed(error),
        }
    }
}

/// `None` if the connection ends first.
async fn until_silent(pings: Option<PingPong>, shared: &Shared) -> Option<()> {
    let mut pings = pings?;
    loop {
        let due = coalesce(*lock(&shared.last_read) + PING_AFTER);
        if Instant::now() < due {
            sleep_until(due).await;
            continue;
        }
        let Ok(pong) = timeout(PING_TIMEOUT, pings.ping(Ping::opaque())).await else {
            return Some(());
        };
        pong.ok()?;
    }
}

pub struct Body {
    stream: RecvStream,
    shared: Arc<Shared>,
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let data = ready!(self.stream.poll_data(context));
        if let Some(Ok(data)) = &data {
            self.stream.flow_control().release_capacity(data.len()).ok();
        }
        Poll::Ready(data.map(|it| it.map(Frame::data).map_err(|it| self.shared.explain(it))))
    }
}

/// Notes and paces the reads of a stream.
struct Socket {
    stream: Stream,
    shared: Arc<Shared>,
    must_yield: bool,
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if std::mem::take(&mut self.must_yield) {
            // Unlike waking the task at once, this wakes no other thread.
            ready!(pin!(yield_now()).poll(context));
        }
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        self.must_yield = buffer.filled().len() - before >= YIELD_AFTER_BYTES;
        *lock(&self.shared.last_read) = Instant::now();
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use http_body_util::BodyExt;
    use tokio::io::DuplexStream;
    use tokio::time::sleep;

    use super::*;

    type Server = h2::server::Connection<DuplexStream, Bytes>;

    async fn connect() -> (Sender, Server) {
        let (ours, theirs) = tokio::io::duplex(1 << 16);
        let sender = Sender::handshake(Box::new(ours)).await.unwrap();
        (sender, h2::server::handshake(theirs).await.unwrap())
    }

    fn request(method: Method, body: impl Into<Bytes>) -> Request<Bytes> {
        let request = Request::builder().method(method).uri("https://api.test/");
        request.body(body.into()).unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_waits_while_pings_are_answered_and_fails_soon_after_they_stop() {
        let (mut sender, mut server) = connect().await;
        let (start, mut accepted) = (Instant::now(), Vec::new());
        let serve = timeout(Duration::from_secs(100), async {
            loop {
                accepted.push(server.accept().await);
            }
        });
        let (sent, _) = tokio::join!(sender.clone().send(request(Method::GET, "")), serve);
        assert!(matches!(sent, Err(Error::Silent)));
        assert!((100..=125).contains(&start.elapsed().as_secs()));
        assert!(sender.is_closed());
    }

    #[tokio::test(start_paused = true)]
    async fn slow_reads_delay_further_reads_briefly_and_writes_not_at_all() {
        let (sender, mut server) = connect().await;
        let (start, mut arrivals, mut accepted) = (Instant::now(), Vec::new(), Vec::new());
        let methods = [vec![Method::GET; MAX_BURST + 1], vec![Method::PATCH]].concat();
        let sent = methods
            .iter()
            .map(|it| sender.clone().send(request(it.clone(), "")));
        let serve = async {
            while arrivals.len() < methods.len() {
                let (request, respond) = server.accept().await.unwrap().unwrap();
                arrivals.push((request.method().clone(), start.elapsed()));
                accepted.push(respond);
            }
        };
        tokio::select! {
            _ = join_all(sent) => {}
            () = serve => {}
        }
        let expected = [
            (Method::PATCH, Duration::ZERO),
            (Method::GET, MAX_BURST_WAIT),
        ];
        assert_eq!(arrivals[MAX_BURST..], expected);
    }

    #[tokio::test(start_paused = true)]
    async fn bodies_larger_than_the_windows_pass_whole_and_one_that_is_cut_short_is_an_error() {
        for is_cut in [false, true] {
            let (sender, mut server) = connect().await;
            tokio::spawn(async move {
                while let Some(Ok((request, mut respond))) = server.accept().await {
                    tokio::spawn(async move {
                        let mut echo = respond.send_response(Response::new(()), false).unwrap();
                        let mut body = request.into_body();
                        while let Some(Ok(data)) = body.data().await {
                            body.flow_control().release_capacity(data.len()).unwrap();
                            echo.send_data(data, false).unwrap();
                        }
                        sleep(Duration::from_secs(1)).await;
                        match is_cut {
                            true => echo.send_reset(Reason::INTERNAL_ERROR),
                            false => echo.send_data(Bytes::new(), true).unwrap(),
                        }
                    });
                }
            });
            let sent = sender.send(request(Method::POST, vec![7; 6 << 20])).await;
            let echo = sent.unwrap().into_body().collect().await;
            let length = echo.ok().map(|it| it.to_bytes().len());
            assert_eq!(length, (!is_cut).then_some(6 << 20));
        }
    }
}
