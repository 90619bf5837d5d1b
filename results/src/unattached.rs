//! The libraries of a compiler that ran plain, which a user may choose to gate without.

use crate::Report;
use serde_json::Value;

impl Report {
    /// The topic of a note that a library ran plain: its file name, a newline and the warning.
    /// It is also the key in `environment` of [`Self::unattached`], which is no fact to compare.
    pub const UNATTACHED: &str = "unattached";

    /// The file names of the libraries that ran plain, if nothing else makes the report incomplete.
    pub fn unattached(&self) -> Vec<&str> {
        match self.environment.get(Self::UNATTACHED) {
            Some(Value::Array(names)) => names.iter().filter_map(Value::as_str).collect(),
            name => Vec::from_iter(name.and_then(Value::as_str)),
        }
    }

    /// As [`Self::lose`], where what is missing is the work of one library.
    pub fn lose_library(&mut self, file_name: &str, message: impl Into<String>) {
        if self.is_whole_but_for_libraries() {
            self.describe(Self::UNATTACHED, file_name);
        }
        self.complete = false;
        self.warn(message);
    }

    pub(crate) fn is_whole_but_for_libraries(&self) -> bool {
        self.complete || self.environment.contains_key(Self::UNATTACHED)
    }
}
