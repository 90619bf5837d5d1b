//! Everything is in the library, because code compiled here would assume an executable. See build.rs.

fn main() -> std::process::ExitCode {
    actprof::main()
}
