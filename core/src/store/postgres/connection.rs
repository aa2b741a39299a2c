//! One blocking connection. It owns a runtime, which runs only on the thread that is calling.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::poll_immediate;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinHandle;
use tokio_postgres::{AsyncMessage, Client, Notification, Row};

use super::failure::{Failure, Kind};
use super::greeting;
use super::schema::Schema;
use super::statement::{Prepared, Statement, column, only};
use super::target::{Server, Target};
use crate::store::patience;
use crate::time::CENTURY;
use crate::{Error, ErrorCode};

pub const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";

/// Lets the server's own timeout answer first, since that one leaves no doubt about the outcome.
const GRACE: Duration = Duration::from_millis(250);
/// After this long unused, a connection may have been cut without a word.
const TRUSTED_IDLE: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(2);

pub type OnNotification = Arc<dyn Fn(&Notification) + Send + Sync>;

pub struct Connection {
    /// `None` once anything has failed: the state of the session is then unknown.
    session: Option<Session>,
    driver: Driver,
    timeout: Duration,
    last_used: Instant,
    reads_committed: bool,
    is_direct: bool,
    is_configured: bool,
    prepared: Prepared,
}

struct Session {
    client: Client,
    socket: JoinHandle<()>,
}

impl Connection {
    /// Tries each of the target's servers once.
    pub fn open(
        target: &Target,
        timeout: Duration,
        notified: Option<OnNotification>,
    ) -> Result<Self, Failure> {
        let driver = Driver::new()?;
        let opening = first_session(target, timeout, notified);
        let session = driver.run(|runtime| await_reply(runtime, opening, CENTURY));
        let session = session.map_err(Failure::harmless)??;
        let greeted_by = driver.block_on(greeting::process_id(&session.client));
        let mut connection = Self {
            session: Some(session),
            driver,
            timeout,
            last_used: Instant::now(),
            reads_committed: false,
            is_direct: false,
            is_configured: false,
            prepared: Prepared::new(),
        };
        let text = "SELECT current_setting('default_transaction_isolation'), pg_backend_pid()";
        let rows = connection.query(Statement::new(text)).map_err(Failure::harmless)?;
        let row = only(&rows)?;
        connection.reads_committed = column::<&str>(row, 0)? == "read committed";
        connection.is_direct = greeted_by == Some(column(row, 1)?);
        Ok(connection)
    }

    /// Whether no pooler is in between, so that the session can keep state.
    pub fn is_direct(&self) -> bool {
        self.is_direct
    }

    /// Configures a direct session, once. Any other must be configured by each transaction, and
    /// gets the timeout to do that with, in milliseconds.
    pub fn configure(&mut self, schema: &Schema) -> Result<Option<i32>, Failure> {
        let timeout_ms = self.timeout.as_millis() as i32;
        if self.is_direct && !self.is_configured {
            let call = schema.scalar_call("configure").arg(timeout_ms).arg(false);
            self.query(call).map_err(Failure::harmless)?;
            (self.is_configured, self.reads_committed) = (true, true);
        }
        Ok((!self.is_configured).then_some(timeout_ms))
    }

    pub fn query(&mut self, statement: Statement) -> Result<Vec<Row>, Failure> {
        Ok(self.pipeline(&[statement])?.remove(0))
    }

    /// Runs one statement as a read committed transaction, in one round trip.
    pub fn commit_one(&mut self, statement: Statement) -> Result<Vec<Row>, Failure> {
        if self.reads_committed {
            return self.query(statement);
        }
        Ok(self.pipeline(&[Statement::new(BEGIN), statement, Statement::new("COMMIT")])?.remove(1))
    }

    /// Sends all, then reads each one's rows.
    pub fn pipeline(&mut self, statements: &[Statement]) -> Result<Vec<Vec<Row>>, Failure> {
        let is_direct = self.is_direct;
        self.exchange(self.timeout + GRACE, async |client, prepared| {
            if is_direct {
                for statement in statements {
                    statement.prepare(client, prepared).await?;
                }
            }
            let mut waiting = Vec::with_capacity(statements.len());
            for statement in statements {
                // The first poll queues it. One that cannot be queued must stop a later COMMIT.
                let mut reply = Box::pin(statement.send(client, prepared));
                let early = poll_immediate(&mut reply).await.transpose()?;
                waiting.push((early, reply));
            }
            let mut answers = Vec::with_capacity(waiting.len());
            for (early, reply) in waiting {
                answers.push(match early {
                    Some(rows) => rows,
                    None => reply.await?,
                });
            }
            Ok(answers)
        })
    }

    /// Runs statements that take no arguments.
    pub fn script(&mut self, text: &str) -> Result<(), Failure> {
        self.script_within(text, self.timeout + GRACE)
    }

    pub fn script_within(&mut self, text: &str, timeout: Duration) -> Result<(), Failure> {
        self.exchange(timeout, async |client, _| client.batch_execute(text).await)
    }

    /// Finds out before a call is sent, while it is still safe to take another connection.
    pub fn is_alive(&mut self) -> bool {
        if self.last_used.elapsed() > TRUSTED_IDLE {
            let timeout = PING_TIMEOUT.min(self.timeout);
            return self
                .exchange(timeout, async |client, _| client.check_connection().await)
                .is_ok();
        }
        // The first turn polls the socket, and the second reads what it found.
        self.driver.block_on(async {
            tokio::task::yield_now().await;
            tokio::task::yield_now().await;
        });
        !self.is_broken()
    }

    pub fn is_broken(&self) -> bool {
        self.session.as_ref().is_none_or(|session| session.client.is_closed())
    }

    /// Takes in notifications until `until` is ready, or for `timeout`.
    pub fn listen(&self, until: impl Future<Output = ()> + Send, timeout: Duration) {
        self.driver.block_on(async {
            let _ = tokio::time::timeout(timeout, until).await;
        });
    }

    fn exchange<T: Send>(
        &mut self,
        timeout: Duration,
        talk: impl AsyncFnOnce(&Client, &mut Prepared) -> Result<T, tokio_postgres::Error> + Send,
    ) -> Result<T, Failure> {
        let session =
            self.session.take().ok_or_else(|| Failure::lost("it is closed").harmless())?;
        let (client, prepared) = (&session.client, &mut self.prepared);
        let answer =
            self.driver.run(|runtime| await_reply(runtime, talk(client, prepared), timeout))??;
        self.session = Some(session);
        self.last_used = Instant::now();
        Ok(answer)
    }
}

impl Drop for Connection {
    /// Says goodbye, because closing the socket ends nothing while a forked child has a copy.
    fn drop(&mut self) {
        if let Some(Session { client, socket }) = self.session.take() {
            drop(client);
            self.listen(async { drop(socket.await) }, GRACE);
        }
    }
}

/// Leaves the runtime now and then, to ask whether the caller still wants the reply.
fn await_reply<T>(
    runtime: &Runtime,
    reply: impl Future<Output = T>,
    timeout: Duration,
) -> Result<T, Failure> {
    let (mut reply, deadline) = (std::pin::pin!(reply), Instant::now() + timeout);
    loop {
        let slice = deadline.saturating_duration_since(Instant::now()).min(patience::ASK_EVERY);
        match runtime.block_on(async { tokio::time::timeout(slice, &mut reply).await }) {
            Ok(answer) => return Ok(answer),
            Err(_) if Instant::now() >= deadline => {
                return Err(Failure::lost("no reply came within the timeout"));
            }
            Err(_) => patience::check().map_err(|_| Failure::lost("the call was interrupted"))?,
        }
    }
}

async fn first_session(
    target: &Target,
    timeout: Duration,
    notified: Option<OnNotification>,
) -> Result<Session, Failure> {
    let servers = target.servers();
    // One silent server must leave time for the others.
    let timeout = target.connect_timeout.unwrap_or(timeout / servers.len() as u32).min(timeout);
    let mut failures = Vec::new();
    for server in servers {
        let attempt =
            tokio::time::timeout(timeout, session(target, server, notified.clone())).await;
        match attempt.unwrap_or_else(|_| Err(Failure::lost("no reply came within the timeout"))) {
            Ok(session) => return Ok(session),
            Err(failure) if failure.kind == Kind::Final => return Err(failure),
            Err(failure) => failures.push(format!("{}: {}", server.address, failure.error)),
        }
    }
    Err(Failure {
        error: Error::new(ErrorCode::Unavailable, failures.join(". ")),
        kind: Kind::Passing,
    })
}

async fn session(
    target: &Target,
    server: &Server,
    notified: Option<OnNotification>,
) -> Result<Session, Failure> {
    let tls = target.tls.connector()?;
    let mut attempt = server.config.connect(tls.clone()).await.map_err(Failure::from);
    if let Some(fallback) = &server.fallback
        && attempt.as_ref().is_err_and(|failure| failure.error.code() == ErrorCode::Unauthorized)
        && let Ok(connected) = fallback.connect(tls).await
    {
        attempt = Ok(connected);
    }
    let (client, mut socket) = attempt?;
    let socket = tokio::spawn(async move {
        while let Some(Ok(message)) =
            std::future::poll_fn(|context| socket.poll_message(context)).await
        {
            if let (AsyncMessage::Notification(notification), Some(notified)) = (message, &notified)
            {
                notified(&notification);
            }
        }
    });
    Ok(Session { client, socket })
}

/// A runtime that can be used and dropped on any thread.
struct Driver(Option<Runtime>);

impl Driver {
    fn new() -> Result<Self, Failure> {
        match Builder::new_current_thread().enable_io().enable_time().build() {
            Ok(runtime) => Ok(Self(Some(runtime))),
            Err(error) => Err(Failure::lost(&error.to_string()).harmless()),
        }
    }

    fn block_on<T: Send>(&self, future: impl Future<Output = T> + Send) -> T {
        self.run(|runtime| runtime.block_on(future))
    }

    fn run<T: Send>(&self, work: impl FnOnce(&Runtime) -> T + Send) -> T {
        let runtime = self.0.as_ref().expect("the runtime is taken only on drop");
        if Handle::try_current().is_err() {
            return work(runtime);
        }
        // The caller is inside a runtime of its own, and tokio refuses to nest them.
        let outcome = std::thread::scope(|scope| scope.spawn(|| work(runtime)).join());
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        // A plain drop waits for name look-ups, and panics inside another runtime.
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
