//! The page's style and script, which are part of the program so that cargo alone builds it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};

pub const STYLE: &str = concat!(
    include_str!("style/base.css"),
    include_str!("style/header.css"),
    include_str!("style/list.css"),
    include_str!("style/views.css"),
);

macro_rules! with_sources {
    ($($path:literal),* $(,)?) => { &[$(($path, include_str!(concat!("script/", $path)))),*] };
}

const MODULES: &[(&str, &str)] = with_sources![
    "data/cache.js",
    "data/calls.js",
    "data/commands.js",
    "data/names.js",
    "data/owners.js",
    "data/profile.js",
    "data/result.js",
    "data/selection.js",
    "data/selector.js",
    "data/sums.js",
    "data/unpack.js",
    "main.js",
    "state.js",
    "views/flamegraph.js",
    "views/findings.js",
    "views/functions.js",
    "views/header.js",
    "views/listing.js",
    "views/places.js",
    "views/rerun.js",
    "views/sizes.js",
    "views/summary.js",
    "views/toolbar.js",
    "views/verdict.js",
    "widgets/columns.js",
    "widgets/dom.js",
    "widgets/flame.js",
    "widgets/format.js",
    "widgets/list.js",
    "widgets/ranking.js",
];

/// Lets the modules import each other as `page/PATH` within one file, with no bundler.
pub fn import_map() -> Value {
    let imports = MODULES.iter().map(|(path, source)| {
        // The comment gives the module its name in a browser's debugger.
        let encoded = BASE64_STANDARD.encode(format!("{source}//# sourceURL=page/{path}"));
        (format!("page/{path}"), format!("data:text/javascript;base64,{encoded}").into())
    });
    json!({"imports": Map::from_iter(imports)})
}
