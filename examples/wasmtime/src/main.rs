//! Cranelift's passes inside wasmtime's parallel compile of a `.wasm` or `.wat` file.
//!
//! ```sh
//! cd examples/wasmtime
//! ACTPROF="--time *" cargo run -- three.wat
//! ```

use actprof_cranelift::Bridge;
use actprof_runtime::Error;

fn main() -> Result<(), Error> {
    let module = std::fs::read(std::env::args_os().nth(1).ok_or("name a .wasm or .wat file")?)?;

    // wasmtime compiles on the rayon pool that it is called in.
    let bridge = Bridge::new(actprof_runtime::stack())?;
    let pool = rayon::ThreadPoolBuilder::new()
        .start_handler(move |_| bridge.install_for_thread())
        .build()?;

    let engine = wasmtime::Engine::default();
    let code = pool.install(|| engine.precompile_module(&module))?;
    println!("{} bytes", code.len());
    Ok(())
}
