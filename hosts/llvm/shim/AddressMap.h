// A map that passes can read without a lock, so also in a forked copy of the process.
#ifndef ACTPROF_LLVM_ADDRESS_MAP_H
#define ACTPROF_LLVM_ADDRESS_MAP_H

#include <atomic>
#include <cstdint>

namespace actprof {

/// From addresses to pointers. It has a fixed size, and a key keeps its first value.
template <typename T> class AddressMap {
public:
  T *find(const void *key) const {
    for (const Slot *slot = slots + home(key), *end = slot + probes; slot != end; ++slot) {
      const void *found = slot->key.load(std::memory_order_relaxed);
      if (found == key || !found)
        return found ? slot->value.load(std::memory_order_acquire) : nullptr;
    }
    return nullptr;
  }

  /// Returns false if the key was there already, or there is no room for it.
  bool insert(const void *key, T *value) {
    for (Slot *slot = slots + home(key), *end = slot + probes; slot != end; ++slot) {
      const void *found = nullptr;
      if (slot->key.compare_exchange_strong(found, key, std::memory_order_relaxed)) {
        slot->value.store(value, std::memory_order_release);
        return true;
      }
      if (found == key)
        break;
    }
    return false;
  }

private:
  static constexpr unsigned slotBits = 11, probes = 32;

  struct Slot {
    std::atomic<const void *> key{nullptr};
    std::atomic<T *> value{nullptr};
  };

  static uint64_t home(const void *key) {
    return reinterpret_cast<uintptr_t>(key) * 0x9e3779b97f4a7c15U >> (64 - slotBits);
  }

  Slot slots[(1U << slotBits) + probes];
};

} // namespace actprof

#endif
