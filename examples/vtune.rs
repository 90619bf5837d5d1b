//! One pass as a VTune task, with only actprof-core, actprof-filter and actprof-itt.
//!
//! ```sh
//! cargo build --release --bin example-vtune
//! vtune -collect hotspots -- target/release/example-vtune
//! ```

mod toy;

use actprof_core::{Error, Site, Stack};
use actprof_filter::Only;
use actprof_itt::Itt;

fn main() -> Result<(), Error> {
    let itt = Itt::new();
    if itt.collector().is_err() {
        eprintln!("nothing receives the tasks; start this program under vtune");
    }
    let stack = Stack::builder().with(Only::new("cse".parse()?, itt)).build();
    let (cse, dce) = (stack.hook(Site::pass("cse")), stack.hook(Site::pass("dce")));

    for mut function in toy::module() {
        let name = function.name.clone();
        cse.run(&name, || toy::cse(&mut function));
        dce.run(&name, || toy::dce(&mut function));
        println!("{function}");
    }
    stack.finish()
}
