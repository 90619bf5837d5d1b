//! A handler of one's own: it warns of each pass that takes longer than a budget, in microseconds.
//!
//! ```sh
//! cargo run --bin example-handler -- 100
//! ACTPROF="--time *" cargo run --bin example-handler -- 100    # `overruns` is in report.json
//! ```

mod toy;

use actprof_runtime::{Action, Error, Handler, Outcome, handlers::Only, pass};
use std::cell::RefCell;
use std::time::{Duration, Instant};

// Each thread keeps a stack of start times, since actions nest and threads share the handler.
thread_local!(static STARTS: RefCell<Vec<Instant>> = const { RefCell::new(Vec::new()) });

struct Budget(Duration);

impl Handler for Budget {
    fn begin(&self, _: &Action) {
        STARTS.with_borrow_mut(|starts| starts.push(Instant::now()));
    }

    fn end(&self, action: &Action, _: Outcome) {
        let Some(start) = STARTS.with_borrow_mut(Vec::pop) else { return };
        let is_over = start.elapsed() > self.0;
        action.record("overruns", is_over.into());
        if is_over {
            let (pass, unit) = (&action.site().name, &action.unit().name);
            action.sink().warn(&format!("{pass} took over {:?} on {unit}", self.0));
        }
    }
}

fn main() -> Result<(), Error> {
    let micros = std::env::args().nth(1).ok_or("give a budget in microseconds")?.parse()?;
    actprof_runtime::add_handler(Only::new("cse".parse()?, Budget(Duration::from_micros(micros))))?;

    for mut function in toy::module() {
        pass!("cse", &function.name, || toy::cse(&mut function));
        pass!("dce", &function.name, || toy::dce(&mut function));
        println!("{function}");
    }
    Ok(())
}
