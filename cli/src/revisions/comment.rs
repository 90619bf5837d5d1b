//! Keeps one comment on a GitHub pull request up to date.

use super::base::{github_event, variable};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use std::io::Write;
use std::process::{Command, Stdio};

/// Holds a token that is for the comment alone, and that no build sees.
pub const TOKEN_VARIABLE: &str = "GATE_TOKEN";
const COMMENTS_A_PAGE: usize = 100;
const MOST_PAGES: usize = 30;
/// GitHub refuses a comment of over 65,536 characters.
const MOST_CHARACTERS: usize = 60_000;

struct Api {
    url: String,
    token: String,
}

impl Api {
    fn call(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Value> {
        // Settings on standard input keep the token off the command line.
        let quoted =
            |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
        let mut settings =
            format!("header = {}\n", quoted(&format!("Authorization: Bearer {}", self.token)));
        settings.extend(body.map(|body| format!("data-raw = {}\n", quoted(&body.to_string()))));
        let mut curl = Command::new("curl");
        curl.args([
            "--disable",
            "--silent",
            "--show-error",
            "--fail",
            "--globoff",
            "--max-time",
            "60",
        ]);
        curl.args([
            "--config",
            "-",
            "--header",
            "Content-Type: application/json",
            "--request",
            method,
        ]);
        curl.args(["--url", &format!("{}/{path}", self.url)]);
        let curl = curl.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = curl.spawn().context("cannot run curl; install it")?;
        child.stdin.take().context("curl has no input")?.write_all(settings.as_bytes())?;
        let output = child.wait_with_output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(serde_json::from_slice(&output.stdout)?)
    }

    fn find_comment(&self, number: u64, marker: &str) -> Result<Option<u64>> {
        for page in 1..=MOST_PAGES {
            let path = format!("issues/{number}/comments?per_page={COMMENTS_A_PAGE}&page={page}");
            let comments: Vec<Value> = serde_json::from_value(self.call("GET", &path, None)?)?;
            let is_ours =
                |at: &&Value| at["body"].as_str().is_some_and(|body| body.starts_with(marker));
            let found = comments.iter().find(is_ours);
            if found.is_some() || comments.len() < COMMENTS_A_PAGE {
                return Ok(found.and_then(|comment| comment["id"].as_u64()));
            }
        }
        Ok(None)
    }
}

/// Writes the comment of one workload. It does nothing in a job that is for no pull request.
pub fn update(workload: u32, markdown: &str) -> Result<()> {
    let Some(number) = github_event()["pull_request"]["number"].as_u64() else { return Ok(()) };
    let needed = |name| variable(name).with_context(|| format!("{name} is not set"));
    let url = format!("{}/repos/{}", needed("GITHUB_API_URL")?, needed("GITHUB_REPOSITORY")?);
    let token = needed(TOKEN_VARIABLE).or_else(|_| needed("GITHUB_TOKEN"))?;
    let api = Api { url, token: token.trim().into() };
    let marker = format!("<!-- actprof gate {workload:08x} -->\n");
    let body = json!({"body": String::from_iter(marker.chars().chain(markdown.chars().take(MOST_CHARACTERS)))});
    match api.find_comment(number, &marker)? {
        Some(id) => api.call("PATCH", &format!("issues/comments/{id}"), Some(&body)),
        None => api.call("POST", &format!("issues/{number}/comments"), Some(&body)),
    }
    .map(drop)
    .context("the token may lack the permission pull-requests: write, as that of a fork does")
}
