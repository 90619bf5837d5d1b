(module
  (func $square (param i64) (result i64)
    (i64.mul (local.get 0) (local.get 0)))
  (func $fourth (param i64) (result i64)
    (call $square (call $square (local.get 0))))
  (func (export "eighth") (param i64) (result i64)
    (call $square (call $fourth (local.get 0)))))
