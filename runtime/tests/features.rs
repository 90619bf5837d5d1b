//! A program that was built with no profiler. Run it with `--no-default-features`.
#![cfg(not(any(feature = "flamegraph", feature = "itt")))]
#![allow(clippy::unwrap_used)]

use actprof_runtime::{finish, pass, start};

#[test]
fn a_flag_whose_feature_is_off_is_reported_and_the_other_flags_work() {
    let dir = concat!(env!("CARGO_TARGET_TMPDIR"), "/features");
    let flags = "--skip dce --flamegraph cse --frequency 99 --itt cse --itt-pause";
    start(Some(&format!("{flags} -o '{dir}'"))).unwrap();
    assert_eq!((pass!("cse", "main", || 1), pass!("dce", "main", || 2)), (Some(1), None));
    finish().unwrap();

    let report = std::fs::read(format!("{dir}/report.json")).unwrap();
    let report: serde_json::Value = serde_json::from_slice(&report).unwrap();
    let warnings = report["warnings"].to_string();
    assert!(warnings.contains("feature `flamegraph`") && warnings.contains("feature `itt`"));
    assert_eq!(report["actions"][0]["runs"], 1);
    assert_eq!(report["actions"][0]["metrics"], serde_json::json!({}));
}
