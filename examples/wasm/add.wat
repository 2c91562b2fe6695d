;; snapcache wasm examples/wasm/add.wat --invoke add -- 2 40
(module
  (func (export "add") (param $a i32) (param $b i32) (result i32)
    (i32.add (local.get $a) (local.get $b))))
