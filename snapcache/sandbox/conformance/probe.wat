;; A WASI program for the conformance suite. The first letter of its first argument decides:
;;   exit N    ends with that one-digit code
;;   streams   writes "out" to stdout and "err" to stderr
;;   vars      prints its variables, each ended by NUL
;;   read P    prints the file P; ends with 1 if it can't
;;   write P   copies stdin to the file P
;;   big       prints 8 MiB of zeros
;;   loop      writes "out", and never ends
(module
  (import "wasi_snapshot_preview1" "args_sizes_get" (func $args_sizes (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "args_get" (func $args (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "environ_sizes_get" (func $vars_sizes (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "environ_get" (func $vars (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_open"
    (func $path_open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))

  ;; 0: one iovec; 8, 12: answers; 16: text; 256: pointers; 1024: strings; 65536: a buffer.
  (memory (export "memory") 2)
  (data (i32.const 16) "outerr")

  (func $print (param $to i32) (param $start i32) (param $size i32)
    (i32.store (i32.const 0) (local.get $start))
    (i32.store (i32.const 4) (local.get $size))
    (drop (call $write (local.get $to) (i32.const 0) (i32.const 1) (i32.const 8))))

  (func $copy (param $from i32) (param $to i32)
    (loop $more
      (i32.store (i32.const 0) (i32.const 65536))
      (i32.store (i32.const 4) (i32.const 65536))
      (if (call $read (local.get $from) (i32.const 0) (i32.const 1) (i32.const 12))
        (then (call $exit (i32.const 1))))
      (call $print (local.get $to) (i32.const 65536) (i32.load (i32.const 12)))
      (br_if $more (i32.load (i32.const 12)))))

  ;; Opens the second argument, which is the last of the strings.
  (func $open (param $flags i32) (param $rights i64) (result i32)
    (local $path i32)
    (local.set $path (i32.load (i32.const 264)))
    (drop (call $args_sizes (i32.const 8) (i32.const 12)))
    (if (call $path_open (i32.const 3) (i32.const 1) (local.get $path)
          (i32.sub (i32.add (i32.const 1023) (i32.load (i32.const 12))) (local.get $path))
          (local.get $flags) (local.get $rights) (i64.const 0) (i32.const 0) (i32.const 8))
      (then (call $exit (i32.const 1))))
    (i32.load (i32.const 8)))

  (func $is (param $letter i32) (result i32)
    (i32.eq (i32.load8_u (i32.load (i32.const 260))) (local.get $letter)))

  (func (export "_start")
    (local $count i32)
    (drop (call $args (i32.const 256) (i32.const 1024)))
    (if (call $is (i32.const 0x65))
      (then (call $exit (i32.sub (i32.load8_u (i32.load (i32.const 264))) (i32.const 0x30)))))
    (if (call $is (i32.const 0x73))
      (then
        (call $print (i32.const 1) (i32.const 16) (i32.const 3))
        (call $print (i32.const 2) (i32.const 19) (i32.const 3))))
    (if (call $is (i32.const 0x76))
      (then
        (drop (call $vars_sizes (i32.const 8) (i32.const 12)))
        (drop (call $vars (i32.const 512) (i32.const 65536)))
        (call $print (i32.const 1) (i32.const 65536) (i32.load (i32.const 12)))))
    (if (call $is (i32.const 0x72))
      (then (call $copy (call $open (i32.const 0) (i64.const 2)) (i32.const 1))))
    (if (call $is (i32.const 0x77))
      (then (call $copy (i32.const 0) (call $open (i32.const 9) (i64.const 64)))))
    (if (call $is (i32.const 0x62))
      (then
        (loop $more
          (call $print (i32.const 1) (i32.const 65536) (i32.const 65536))
          (local.set $count (i32.add (local.get $count) (i32.const 1)))
          (br_if $more (i32.lt_u (local.get $count) (i32.const 128))))))
    (if (call $is (i32.const 0x6c))
      (then
        (call $print (i32.const 1) (i32.const 16) (i32.const 3))
        (loop $forever (br $forever))))))
