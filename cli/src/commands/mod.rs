//! One file for each command. Each has `Args`, whose `execute` returns the exit code.

pub mod bench;
pub mod bisect;
pub mod demo;
pub mod doctor;
pub mod gate;
pub mod history;
pub mod list;
pub mod manual;
pub mod package;
pub mod plugin;
pub mod run;
pub mod sdk;

pub use actprof_report::commands::{diff, report};
