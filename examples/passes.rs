//! One line for each pass gives a compiler every handler flag.
//!
//! ```sh
//! ACTPROF="--skip dce --time cse" cargo run --bin example-passes
//! actprof run --callgrind cse -- target/debug/example-passes
//! ```

mod toy;

use actprof_runtime::pass;

fn main() {
    for mut function in toy::module() {
        pass!("cse", &function.name, || toy::cse(&mut function));
        pass!("dce", &function.name, || toy::dce(&mut function));
        println!("{function}");
    }
}
