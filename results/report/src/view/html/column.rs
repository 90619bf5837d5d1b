//! Numbers by row, in a form that a browser reads quickly. The other half is script/data/unpack.js.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::{Compression, write::ZlibEncoder};
use serde::ser::Error;
use serde::{Serialize, Serializer};
use std::io::{self, Write};

/// Up to this many rows stay a list, which is no larger and can be read in the page's source.
const MOST_LISTED: usize = 256;
/// Half the size of an `Option`, which counts where there are millions.
const ABSENT: i64 = i64::MIN;

/// The rows after the last one that was set have no value.
#[derive(Default, PartialEq)]
pub struct Column(Vec<i64>);

impl Column {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn push(&mut self, value: i64) {
        self.0.push(value.max(ABSENT + 1));
    }

    /// Sets a row's value. The rows must be set in order.
    pub fn set(&mut self, row: usize, value: i64) {
        self.0.resize(row, ABSENT);
        self.push(value);
    }

    /// Each value is its size above a sign bit, seven bits to a byte. Minus zero means absent.
    fn packed(&self) -> io::Result<String> {
        let mut bytes = Vec::with_capacity(2 * self.0.len());
        for &value in &self.0 {
            let mut rest = value.unsigned_abs() << 1 | u64::from(value < 0);
            while rest >= 0x80 {
                bytes.push(rest as u8 | 0x80);
                rest >>= 7;
            }
            bytes.push(rest as u8);
        }
        deflated(&bytes)
    }
}

fn deflated(bytes: &[u8]) -> io::Result<String> {
    let mut deflater = ZlibEncoder::new(vec![], Compression::fast());
    deflater.write_all(bytes)?;
    Ok(BASE64_STANDARD.encode(deflater.finish()?))
}

/// Stores a long list as deflated JSON, for C++ names, which can take tens of megabytes.
pub fn pack_list<S: Serializer>(list: &[impl Serialize], serializer: S) -> Result<S::Ok, S::Error> {
    if list.len() <= MOST_LISTED {
        return list.serialize(serializer);
    }
    let json = serde_json::to_vec(list).map_err(S::Error::custom)?;
    serializer.serialize_str(&deflated(&json).map_err(S::Error::custom)?)
}

impl Serialize for Column {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.len() > MOST_LISTED {
            return serializer.serialize_str(&self.packed().map_err(S::Error::custom)?);
        }
        serializer.collect_seq(self.0.iter().map(|&value| (value != ABSENT).then_some(value)))
    }
}
