//! One database as this process sees it. All its clients and threads share one connection.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use rusqlite::Connection;

use super::connection::{IfMissing, Session};
use super::fault::{Fault, Outcome, locked, storage};
use super::sidecar::Sidecar;
use super::turns::Waiter;
use super::watch::{FileId, Watch, file_id, is_missing, lost};
use crate::store::{Settings, Write};
use crate::sync::lock;
use crate::{Durability, Error, Result};

pub struct Database {
    name: String,
    /// None in memory.
    file: Option<(PathBuf, FileId)>,
    sidecar: Arc<Sidecar>,
    state: Mutex<State>,
}

pub enum State {
    Open(Box<Session>, Option<Box<Watch>>),
    /// Closed for a fork. The next call opens it again.
    Suspended,
    /// Every call fails with this.
    Ended(Error),
}

impl Database {
    pub fn in_memory(name: &str) -> Outcome<Self> {
        let state = State::Open(Box::new(Session::in_memory(name)?), None);
        let sidecar = Arc::new(Sidecar::private());
        Ok(Self { name: name.to_owned(), file: None, sidecar, state: Mutex::new(state) })
    }

    pub fn on_file(path: &Path, name: &str, if_missing: IfMissing) -> Outcome<Self> {
        let session = Session::on_file(path, name, if_missing)?;
        // SQLite puts its other files beside the target of a link.
        let path = path.canonicalize().map_err(|error| {
            storage(format!("cannot resolve {name} ({error}); check its folders' permissions"))
        })?;
        let watch = Watch::start(&path)?;
        Ok(Self {
            name: name.to_owned(),
            sidecar: Arc::new(Sidecar::of(&path)),
            file: Some((path, watch.database_id())),
            state: Mutex::new(State::Open(Box::new(session), Some(Box::new(watch)))),
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn sidecar(&self) -> &Arc<Sidecar> {
        &self.sidecar
    }

    /// Whether a new client of the file `id` can share this connection.
    pub fn serves(&self, id: FileId) -> bool {
        let Some((path, _)) = self.file.as_ref().filter(|(_, ours)| *ours == id) else {
            return false;
        };
        let mut state = lock(&self.state);
        state.end_if_files_lost(true);
        match *state {
            State::Open(..) => true,
            // With no descriptor open, the inode's number may have gone to another file.
            State::Suspended => file_id(path).is_ok_and(|found| found == id),
            State::Ended(_) => false,
        }
    }

    /// Runs `work` under the write lock, and commits.
    pub fn transaction<T>(
        &self,
        settings: &Settings,
        write: Write,
        mut work: impl FnMut(&Connection) -> Outcome<T>,
    ) -> Result<T> {
        let sync = match settings.durability {
            Durability::Strict => true,
            Durability::Standard => write == Write::Precious,
            Durability::Relaxed => false,
        };
        let mut waiter = Waiter::new(&self.sidecar.page().turn, settings.timeout);
        let mut attempt = |waiter: &mut Waiter| {
            if !waiter.may_try() {
                return Err(Fault::Busy);
            }
            let mut state = lock(&self.state);
            let transaction = self.session(&mut state, write)?.begin(sync)?;
            waiter.finish();
            let result = work(transaction.sql)?;
            transaction.commit(sync && write == Write::Precious)?;
            Ok(result)
        };
        // Sleeping outside the mutex keeps each caller to its own timeout, and lets a fork through.
        loop {
            match attempt(&mut waiter) {
                Err(Fault::Busy) if waiter.sleep()? => {}
                Err(Fault::Busy) => return Err(locked(&self.name, settings.timeout)),
                outcome => return outcome.map_err(|fault| fault.explain(&self.name)),
            }
        }
    }

    fn session<'a>(&self, state: &'a mut State, write: Write) -> Outcome<&'a mut Session> {
        if let (State::Suspended, Some((path, id))) = (&*state, &self.file) {
            *state = self.reopen(path, *id)?;
        }
        state.end_if_files_lost(write == Write::Precious);
        match state {
            State::Open(session, _) => Ok(session),
            State::Ended(error) => Err(error.clone().into()),
            State::Suspended => unreachable!("only files are suspended"),
        }
    }

    fn reopen(&self, path: &Path, id: FileId) -> Outcome<State> {
        if file_id(path).map_or_else(|error| is_missing(&error), |found| found != id) {
            return Ok(State::Ended(lost(path)));
        }
        let session = Session::on_file(path, &self.name, IfMissing::Fail)?;
        Ok(State::Open(Box::new(session), Some(Box::new(Watch::start(path)?))))
    }

    /// Closes a file's connection, and keeps all callers out while the guard lives.
    pub fn suspend(&self) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        state.end_if_files_lost(true);
        if matches!(*state, State::Open(_, Some(_))) {
            *state = State::Suspended;
        }
        state
    }

    pub fn close(&self) {
        *self.suspend() = State::Ended(Error::closed());
    }
}

impl State {
    fn end_if_files_lost(&mut self, check_now: bool) {
        if let Self::Open(_, Some(watch)) = self
            && (check_now || watch.is_due())
            && let Err(loss) = watch.check()
            && let Self::Open(session, _) = std::mem::replace(self, Self::Ended(loss.error))
            && !loss.only_log_removed
        {
            // A checkpoint could now mix our pages with those of whoever uses the new files.
            session.abandon();
        }
    }
}
