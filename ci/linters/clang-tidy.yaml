# The loader must use reserved names, since it replaces the C library's functions.
Checks: >
  -*, bugprone-*, performance-*, clang-diagnostic-*,
  -bugprone-easily-swappable-parameters, -bugprone-reserved-identifier, -performance-enum-size
WarningsAsErrors: '*'
HeaderFilterRegex: '(hosts|plugins|runtime)/'
