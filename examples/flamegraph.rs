//! A flamegraph of one pass for a CI job to keep. It needs no `actprof` program, no perf and no root.
//!
//! ```sh
//! cargo run --release --bin example-flamegraph    # then upload the folder `profile`
//! ```

mod toy;

use actprof_runtime::{Error, pass};
use std::convert::Infallible;

fn main() -> Result<(), Error> {
    // The pass is too short to sample, so it is repeated on copies of its input.
    actprof_runtime::start(Some("--repeat cse=50 --flamegraph cse --frequency 4000 -o profile"))?;

    for mut function in toy::module() {
        pass!("cse", &function.name, &mut function, |function| {
            toy::cse(function);
            Ok::<_, Infallible>(())
        });
        pass!("dce", &function.name, || toy::dce(&mut function));
        println!("{function}");
    }
    // The files would be written at exit anyway, but this way the job fails if they cannot be.
    Ok(actprof_runtime::finish()?)
}
