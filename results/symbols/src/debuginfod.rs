//! Fetches debug files from the servers in `DEBUGINFOD_URLS`, into the cache that gdb and perf use.
//!
//! curl makes the requests, so the user's proxies and certificates work as they do for those tools.

use crate::debug_file::DebugFile;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{env, fs, thread};

/// For so long, a server is not asked again for a file that it did not have.
const MISS_LASTS: Duration = Duration::from_secs(600);
/// A build with a run for each file would otherwise wait for a dead server in every one.
const FAILURE_LASTS: Duration = Duration::from_secs(60);
const DEFAULT_TIMEOUT_SECONDS: i64 = 30;
/// A transfer that is slower than this for the whole timeout is given up.
const LEAST_BYTES_A_SECOND: &str = "1024";
const QUIET_WAIT: Duration = Duration::from_secs(2);

/// Why each server failed that is not asked again.
static FAILED: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

/// The debug file of the build `id` of `binary`. `None` if no server is set or none has it.
pub fn fetch(id: &str, binary: &Path) -> Result<Option<DebugFile>, String> {
    let urls = env::var("DEBUGINFOD_URLS").unwrap_or_default();
    let servers = servers(&urls);
    if servers.is_empty() {
        return Ok(None);
    }
    let cache = cache().ok_or("there is no HOME for the cache; set DEBUGINFOD_CACHE_PATH")?;
    let (folder, mut failure) = (cache.join(id), None);
    let path = folder.join("debuginfo");
    if let Some(cached) = DebugFile::with_id(path.clone(), id) {
        return Ok(Some(cached));
    }
    let unwritable = |error: io::Error| {
        format!("cannot write to {}: {error}; set DEBUGINFOD_CACHE_PATH", cache.display())
    };
    fs::create_dir_all(&folder).map_err(unwritable)?;
    for (server, needs_signature) in servers {
        // gdb trusts what is in the cache, so a file that needs a signature must not get there unchecked.
        if needs_signature {
            failure = Some(format!(
                "DEBUGINFOD_URLS has ima:enforcing for {}, and actprof cannot check signatures; \
                 fetch the file with `debuginfod-find debuginfo {id}`",
                shown(server)
            ));
            continue;
        }
        // These marks are for each server, so that a change of DEBUGINFOD_URLS takes effect at once.
        let key = crc32fast::hash(server.as_bytes());
        let missed = folder.join(format!("actprof-missed-{key:08x}"));
        let failed = cache.join(format!("actprof-failed-{key:08x}"));
        if is_newer(&missed, MISS_LASTS) {
            continue;
        }
        let mut known = FAILED.lock().unwrap_or_else(PoisonError::into_inner);
        let recent = is_newer(&failed, FAILURE_LASTS).then(|| fs::read_to_string(&failed).ok());
        if let Some(cause) = known.get(server).cloned().or(recent.flatten()) {
            failure = Some(cause);
            continue;
        }
        let staged = tempfile::NamedTempFile::new_in(&folder).map_err(unwritable)?;
        let output = download(server, id, staged.path(), binary)
            .map_err(|error| format!("DEBUGINFOD_URLS needs curl ({error}); install it"))?;
        let said = String::from_utf8_lossy(&output.stderr);
        let said = said.lines().next().unwrap_or_default();
        match output.status.code() {
            Some(0) if DebugFile::with_id(staged.path().into(), id).is_some() => {
                staged.persist(&path).map_err(|error| unwritable(error.error))?;
                return Ok(DebugFile::with_id(path, id));
            }
            Some(0) => failure = Some(format!("{} sent a file of another build", shown(server))),
            Some(CURL_NO_FILE) => _ = fs::write(missed, ""),
            _ if output.stdout == b"404" => _ = fs::write(missed, ""),
            Some(CURL_TOO_LARGE) => failure = Some("it is over DEBUGINFOD_MAXSIZE".into()),
            _ => {
                let cause = format!("{} failed ({said}); check DEBUGINFOD_URLS", shown(server));
                _ = fs::write(failed, &cause);
                known.insert(server.into(), cause.clone());
                failure = Some(cause);
            }
        }
    }
    failure.map_or(Ok(None), Err)
}

/// Each server, and whether its files must be signed. A word such as `ima:enforcing` sets the policy
/// for the servers after it.
fn servers(urls: &str) -> Vec<(&str, bool)> {
    let (mut servers, mut needs_signature) = (vec![], false);
    for word in urls.split_whitespace() {
        match word.strip_prefix("ima:") {
            Some(policy) => needs_signature = policy == "enforcing",
            None => servers.push((word, needs_signature)),
        }
    }
    servers
}

const CURL_NO_FILE: i32 = 37;
const CURL_TOO_LARGE: i32 = 63;

/// Without a user name and password, since results are passed around.
fn shown(server: &str) -> &str {
    server.rsplit_once('@').map_or(server, |(_, host)| host)
}

fn cache() -> Option<PathBuf> {
    let set = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let all = || set("XDG_CACHE_HOME").or_else(|| Some(set("HOME")?.join(".cache")));
    set("DEBUGINFOD_CACHE_PATH").or_else(|| Some(all()?.join("debuginfod_client")))
}

fn is_newer(path: &Path, age: Duration) -> bool {
    let modified = path.metadata().and_then(|file| file.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|elapsed| elapsed < age))
}

fn download(server: &str, id: &str, to: &Path, binary: &Path) -> io::Result<Output> {
    let number = |name| env::var(name).ok()?.trim().parse::<i64>().ok();
    let mut curl = Command::new("curl");
    curl.args(["--disable", "--silent", "--show-error", "--fail", "--location", "--globoff"]);
    curl.args(["--proto", "=http,https,file", "--proto-redir", "=http,https"]);
    curl.args(["--write-out", "%{http_code}"]);
    // In each of these variables, a number that is not positive means no limit.
    if let timeout @ 1.. = number("DEBUGINFOD_TIMEOUT").unwrap_or(DEFAULT_TIMEOUT_SECONDS) {
        let timeout = timeout.to_string();
        curl.args(["--connect-timeout", &timeout, "--speed-time", &timeout]);
        curl.args(["--speed-limit", LEAST_BYTES_A_SECOND]);
    }
    for (option, name) in
        [("--max-time", "DEBUGINFOD_MAXTIME"), ("--max-filesize", "DEBUGINFOD_MAXSIZE")]
    {
        let limit = number(name).filter(|&limit| limit > 0);
        curl.args(limit.iter().flat_map(|limit| [option.into(), limit.to_string()]));
    }
    let url = format!("{}/buildid/{id}/debuginfo", server.trim_end_matches('/'));
    curl.arg("--output").arg(to).args(["--url", &url]).stdin(Stdio::null());
    // A compiler that collects its own samples would have curl profiled as well.
    curl.env_remove("LD_PRELOAD");

    let (done, is_done) = mpsc::channel::<()>();
    let name = binary.file_name().unwrap_or_default().to_string_lossy();
    let line = format!("actprof: fetching the debug file of {name:?} from {:?}\n", shown(server));
    let _ = thread::Builder::new().spawn(move || {
        if is_done.recv_timeout(QUIET_WAIT) == Err(RecvTimeoutError::Timeout) {
            let _ = io::stderr().write_all(line.as_bytes());
        }
    });
    let output = curl.output();
    drop(done);
    output
}
