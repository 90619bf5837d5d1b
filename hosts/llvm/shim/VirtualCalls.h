// Redirects one virtual function of a class. The legacy pass manager has no callbacks, and libLLVM
// binds its own calls at link time, so a pass's virtual table is the one place to see it run.
#ifndef ACTPROF_LLVM_VIRTUAL_CALLS_H
#define ACTPROF_LLVM_VIRTUAL_CALLS_H

#include "AddressMap.h"

#include <cstring>
#include <link.h>
#include <mutex>
#include <sys/mman.h>
#include <unistd.h>

namespace actprof {

/// Stores a pointer in a loaded library's data, and leaves the page's protection as it was.
/// Returns false, with nothing changed, where that protection is not known or cannot be lifted.
inline bool overwrite(void **place, void *value) {
  struct Search {
    uintptr_t page, pageSize;
    bool isData = false, isSealed = false;
  };
  auto pageSize = static_cast<uintptr_t>(getpagesize());
  char *page = reinterpret_cast<char *>(place) - (reinterpret_cast<uintptr_t>(place) % pageSize);
  Search search{reinterpret_cast<uintptr_t>(page), pageSize};
  auto visit = [](dl_phdr_info *library, size_t, void *data) -> int {
    auto &search = *static_cast<Search *>(data);
    for (int i = 0; i < library->dlpi_phnum; i++) {
      const auto &segment = library->dlpi_phdr[i];
      uintptr_t start = library->dlpi_addr + segment.p_vaddr, end = start + segment.p_memsz;
      if (search.page + search.pageSize <= start || search.page >= end)
        continue;
      search.isData |= segment.p_type == PT_LOAD && segment.p_flags == (PF_R | PF_W);
      // The dynamic linker leaves a last, partly covered page writable.
      search.isSealed |= segment.p_type == PT_GNU_RELRO && search.page + search.pageSize <= end;
    }
    return search.isData;
  };
  dl_iterate_phdr(visit, &search);
  if (!search.isData || mprotect(page, pageSize, PROT_READ | PROT_WRITE) != 0)
    return false;
  __atomic_store_n(place, value, __ATOMIC_RELEASE);
  if (search.isSealed)
    mprotect(page, pageSize, PROT_READ);
  return true;
}

/// Two slots may share a page.
inline std::mutex overwriting;

template <auto method> class VirtualCall;

template <typename Class, typename... Arguments, bool (Class::*method)(Arguments...)>
class VirtualCall<method> {
public:
  using Function = bool(Class &, Arguments...);

  /// Sends the calls on all objects of this one's exact class to `replacement`, from now on.
  static bool redirect(Class &object, Function *replacement) {
    std::lock_guard<std::mutex> lock(overwriting);
    void **slot = slotOf(object), *target = reinterpret_cast<void *>(replacement);
    return *slot == target ||
           (originals.insert(static_cast<void *>(slot), *slot) && overwrite(slot, target));
  }

  /// What a redirected call would have reached.
  static Function *original(Class &object) {
    return reinterpret_cast<Function *>(originals.find(static_cast<void *>(slotOf(object))));
  }

private:
  /// In the Itanium C++ ABI, a pointer to a virtual function starts with its offset in the table.
  static void **slotOf(Class &object) {
    auto pointer = method;
    uintptr_t offset = 0;
    std::memcpy(&offset, &pointer, sizeof offset);
    return *reinterpret_cast<void ***>(&object) + (offset / sizeof(void *));
  }

  static inline AddressMap<void> originals;
};

} // namespace actprof

#endif
