//! Callgrind counts one pass on one function, and nothing else. Each run is a dump of its own.
//!
//! ```sh
//! cargo build --bin example-callgrind
//! valgrind --tool=callgrind --instr-atstart=no --collect-atstart=no --separate-threads=yes \
//!     --callgrind-out-file=zones target/debug/example-callgrind
//! callgrind_annotate zones.1-01
//! ```

mod toy;

use actprof_core::{Error, Site, Stack};
use actprof_filter::Only;
use actprof_valgrind::Callgrind;

fn main() -> Result<(), Error> {
    let stack = Stack::builder().with(Only::new("cse@f0".parse()?, Callgrind::new()?)).build();
    let (cse, dce) = (stack.hook(Site::pass("cse")), stack.hook(Site::pass("dce")));

    for mut function in toy::module() {
        let name = function.name.clone();
        cse.run(&name, || toy::cse(&mut function));
        dce.run(&name, || toy::dce(&mut function));
        println!("{function}");
    }
    stack.finish()
}
