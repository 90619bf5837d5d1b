//! Follows [`Clue`]s to the functions of a file that has no symbols for them.

use super::image::{Addresses, Image};
use super::table::Defined;
use crate::{Clue, Use, Want};

/// The bytes of a virtual table that come before its functions.
const TABLE_HEADER: u64 = 16;

/// The one address that a clue describes. A function that is to be redirected must also take all its
/// arguments in registers, since it may be a caller into which the wanted one was inlined.
pub fn locate(image: &Image, want: &Want, clue: &Clue) -> Option<Defined> {
    let [address] = *Vec::from_iter(follow(image, clue)) else { return None };
    let size = image.function(address).map_or(0, |code| code.len() as u64);
    let is_plain = || {
        let mut instructions = image.instructions(address);
        image.frames.is_entry(address)
            && !instructions.any(|instruction| image.frames.reaches_callers_frame(&instruction))
    };
    (want.usage == Use::Address || is_plain()).then_some(Defined { address, size })
}

fn follow(image: &Image, clue: &Clue) -> Addresses {
    let all = |clue| follow(image, clue);
    let each = |clue| all(clue).into_iter();
    let is_function = |address: &u64| image.function(*address).is_some();
    let slot = |table: u64, index: usize| {
        image.word(table + TABLE_HEADER + 8 * index as u64).filter(is_function)
    };
    match *clue {
        Clue::Present(text) => image.places_of(text).into_iter().take(1).collect(),
        Clue::Says(text) => image.users(&image.places_of(text)),
        Clue::TableWith(functions, index) => {
            let start = |place: u64| place.checked_sub(TABLE_HEADER + 8 * index as u64);
            // The table of a whole object starts with an offset of zero.
            let is_whole = |&table: &u64| image.word(table) == Some(0);
            image.holders(&all(functions)).filter_map(start).filter(is_whole).collect()
        }
        Clue::Slot(tables, index) => each(tables).filter_map(|table| slot(table, index)).collect(),
        Clue::AnySlot(tables) => each(tables)
            .flat_map(|table| (0..).map_while(move |index| slot(table, index)))
            .collect(),
        Clue::Constructs(tables) => {
            image.users(&each(tables).flat_map(|table| [table, table + TABLE_HEADER]).collect())
        }
        Clue::CalledBy(callers) => each(callers).flat_map(|at| image.links(at).callees).collect(),
        Clue::NthCalledBy(callers, index, count) => {
            let lists = each(callers).map(|at| image.links(at).callees);
            lists.filter(|list| list.len() == count).map(|list| list[index]).collect()
        }
        Clue::CallbackOf(users) => {
            each(users).flat_map(|at| image.links(at).addresses).filter(is_function).collect()
        }
        Clue::Calling(callees) => image.callers(&all(callees)),
        Clue::Reaching(functions, targets) => {
            let targets = all(targets);
            let reaches = |&function: &u64| {
                let callees = image.links(function).callees;
                callees.iter().chain([&function]).any(|at| targets.contains(at))
            };
            each(functions).filter(reaches).collect()
        }
        Clue::Both(first, second) => &all(first) & &all(second),
        Clue::Except(first, second) => &all(first) - &all(second),
    }
}
