//! A compiler that already has `tracing` spans needs one more layer, and no other change.
//!
//! ```sh
//! ACTPROF="--flamegraph cse --time *" cargo run --bin example-spans
//! ```

mod toy;

use tracing::{info_span, instrument};
use tracing_subscriber::prelude::*;

#[instrument(skip_all, fields(function = function.name))]
fn optimise(function: &mut toy::Function) {
    info_span!("cse").in_scope(|| toy::cse(function));
    info_span!("dce").in_scope(|| toy::dce(function));
}

fn main() -> Result<(), actprof_runtime::Error> {
    tracing_subscriber::registry().with(actprof_tracing::layer(actprof_runtime::stack())?).init();

    for mut function in toy::module() {
        optimise(&mut function);
        println!("{function}");
    }
    Ok(())
}
