//! How a compiler process tells its run that it cannot record.
//!
//! The ledger is of no use for that, and no single other way always works. A symbolic link in the
//! work folder needs no descriptor and no disk block. A socket without a file needs no access to
//! the folder, which may be gone or another user's.

use actprof_arena::{Descriptor, files};
use std::io::Write;
use std::path::Path;

const EXTENSION: &str = "lost";

/// Whether the run that made the folder `work` is still going, even if the folder is out of sight.
pub fn is_run_alive(work: &Path) -> bool {
    work.is_dir() || socket::connect(work).is_some()
}

/// Tells the run that made `work` why this process has no results.
pub(crate) fn raise(work: &Path, cause: &str) {
    #[cfg(unix)]
    {
        let link = work.join(format!("{:07}.{EXTENSION}", std::process::id()));
        if std::os::unix::fs::symlink(cause, link).is_ok() {
            return;
        }
    }
    // A write fails if the socket's queue is full, and then the run has other alarms to report.
    let _ = socket::connect(work).map(|mut socket| socket.write(cause.as_bytes()));
}

/// The alarms that are links in `work`, each with its process's id as a ledger's name starts.
pub(crate) fn in_folder(work: &Path) -> Vec<(String, String)> {
    let read = |link: &Path| {
        Some((
            link.file_stem()?.display().to_string(),
            link.read_link().ok()?.display().to_string(),
        ))
    };
    files(work, EXTENSION).unwrap_or_default().iter().filter_map(|link| read(link)).collect()
}

/// Receives the alarms that come through the socket, from processes that could make no link.
pub(crate) struct Listener(Option<Descriptor>);

impl Listener {
    pub fn new(work: &Path) -> Self {
        Self(socket::bind(work).map(Descriptor::new))
    }

    pub fn alarms(&self) -> Vec<String> {
        self.0.as_ref().and_then(Descriptor::get).map(socket::receive).unwrap_or_default()
    }
}

#[cfg(target_os = "linux")]
mod socket {
    use std::fs::File;
    use std::io::Read;
    use std::os::fd::OwnedFd;
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixDatagram};
    use std::path::Path;

    const MOST_ALARMS: usize = 64;

    fn address(work: &Path) -> Option<SocketAddr> {
        SocketAddr::from_abstract_name(work.file_name()?.as_encoded_bytes()).ok()
    }

    pub fn bind(work: &Path) -> Option<File> {
        let socket = UnixDatagram::bind_addr(&address(work)?).ok()?;
        socket.set_nonblocking(true).ok().map(|()| OwnedFd::from(socket).into())
    }

    pub fn connect(work: &Path) -> Option<File> {
        let socket = UnixDatagram::unbound().ok()?;
        socket.connect_addr(&address(work)?).ok()?;
        socket.set_nonblocking(true).ok().map(|()| OwnedFd::from(socket).into())
    }

    pub fn receive(mut socket: &File) -> Vec<String> {
        let mut buffer = [0; 1024];
        let next = || {
            let length = socket.read(&mut buffer).ok()?;
            Some(String::from_utf8_lossy(&buffer[..length]).into_owned())
        };
        std::iter::from_fn(next).take(MOST_ALARMS).collect()
    }
}

#[cfg(not(target_os = "linux"))]
mod socket {
    use std::{fs::File, path::Path};

    pub fn bind(_: &Path) -> Option<File> {
        None
    }

    pub fn connect(_: &Path) -> Option<File> {
        None
    }

    pub fn receive(_: &File) -> Vec<String> {
        vec![]
    }
}

/// The warning for an alarm.
pub(crate) fn warning(cause: &str) -> String {
    format!("a compiler process was not measured: {cause}")
}
