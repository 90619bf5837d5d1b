// The private members of LLVM that the shim needs. The C++ compiler finds them in the host's own
// headers, so one that has changed is a build error and never a wrong offset.
#ifndef ACTPROF_LLVM_MEMBERS_H
#define ACTPROF_LLVM_MEMBERS_H

#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/LegacyPassManagers.h"
#include "llvm/Passes/PassBuilder.h"

// An explicit instantiation may name what is private.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define ACTPROF_EXPOSE(name, Class, member)                                                        \
  inline auto &name(Class &object);                                                                \
  template <auto pointer> struct Expose##member {                                                  \
    friend auto &name(Class &object) { return object.*pointer; }                                   \
  };                                                                                               \
  template struct Expose##member<&Class::member>
// NOLINTEND(bugprone-macro-parentheses)

namespace actprof {

ACTPROF_EXPOSE(callbacksOf, llvm::PassBuilder, PIC);
ACTPROF_EXPOSE(vetoesOf, llvm::PassInstrumentationCallbacks, ShouldRunOptionalPassCallbacks);
ACTPROF_EXPOSE(implementationOf, llvm::legacy::PassManager, PM);
ACTPROF_EXPOSE(managersOf, llvm::PMTopLevelManager, PassManagers);
ACTPROF_EXPOSE(passesOf, llvm::PMDataManager, PassVector);

} // namespace actprof

#undef ACTPROF_EXPOSE

#endif
