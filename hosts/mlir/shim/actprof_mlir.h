// Attaches actprof to an MLIR context.
// SPDX-License-Identifier: MIT OR Apache-2.0
#ifndef ACTPROF_MLIR_H
#define ACTPROF_MLIR_H

namespace mlir {
class DialectRegistry;
class MLIRContext;
} // namespace mlir

namespace actprof {

/// Sends the context's actions through the handlers that the ACTPROF variable
/// asks for or, where that is unset, `flags`. An action handler that the
/// context already has keeps working. Returns whether there are handlers;
/// without any, the context is untouched. A second call changes nothing.
bool attach(mlir::MLIRContext &context, const char *flags = nullptr);

/// The same for every context that is made from `registry`, which suits a tool
/// whose contexts are made by MlirOptMain.
bool attach(mlir::DialectRegistry &registry, const char *flags = nullptr);

} // namespace actprof

#endif
