//! The signals that ask the process to end.

use std::io;

/// One of them, with its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// The terminal is gone.
    Hangup = 1,
    /// Ctrl-C.
    Interrupt = 2,
    /// As from systemd or Docker.
    Terminate = 15,
}

impl Signal {
    /// As shells report it.
    pub fn exit_code(self) -> u8 {
        128 + self as u8
    }
}

/// Takes each that comes from now on.
#[cfg(unix)]
pub(crate) struct Signals(Vec<(Signal, tokio::signal::unix::Signal)>);

#[cfg(unix)]
impl Signals {
    pub(crate) fn listen() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        let all =
            [Signal::Interrupt, Signal::Terminate].into_iter().chain((!ignores_hangups()).then_some(Signal::Hangup));
        all.map(|it| Ok((it, signal(SignalKind::from_raw(it as i32))?))).collect::<io::Result<_>>().map(Self)
    }

    pub(crate) async fn next(&mut self) -> Signal {
        let each = self.0.iter_mut().map(|(signal, listener)| {
            Box::pin(async {
                listener.recv().await;
                *signal
            })
        });
        futures::future::select_all(each).await.0
    }
}

/// As under `nohup`, which a handler would undo.
#[cfg(unix)]
#[expect(unsafe_code)]
fn ignores_hangups() -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and without a new action the call only writes the present one there.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

#[cfg(not(unix))]
pub(crate) struct Signals(tokio::signal::windows::CtrlC);

#[cfg(not(unix))]
impl Signals {
    pub(crate) fn listen() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    pub(crate) async fn next(&mut self) -> Signal {
        self.0.recv().await;
        Signal::Interrupt
    }
}
