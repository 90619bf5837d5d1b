//! A criterion benchmark that counts a perf event, and draws its passes when it is profiled.
//!
//! ```sh
//! cargo bench --bench benchmark
//! cargo bench --bench benchmark -- --profile-time 5    # target/criterion/optimise/profile
//! ```

mod toy;

use actprof_criterion::{Events, Flamegraphs};
use actprof_runtime::{Error, pass};
use criterion::measurement::Measurement;
use criterion::{BatchSize, Criterion};

fn optimise(function: &mut toy::Function) {
    pass!("cse", &function.name, || toy::cse(function));
    pass!("dce", &function.name, || toy::dce(function));
}

fn benchmark(criterion: Criterion<impl Measurement + 'static>) {
    let function = toy::module().remove(0);
    criterion.configure_from_args().bench_function("optimise", |bencher| {
        bencher.iter_batched_ref(|| function.clone(), optimise, BatchSize::SmallInput);
    });
}

fn main() -> Result<(), Error> {
    let flamegraphs = Flamegraphs::new()?;
    actprof_runtime::add_handler(flamegraphs.clone())?;
    let criterion = Criterion::default().with_profiler(flamegraphs);
    match Events::new("instructions:u") {
        Ok(instructions) => benchmark(criterion.with_measurement(instructions)),
        Err(why) => {
            eprintln!("measuring wall time: {why}");
            benchmark(criterion);
        }
    }
    Ok(())
}
