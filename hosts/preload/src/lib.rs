//! The loader that attaches actprof to an unmodified C++ compiler.
