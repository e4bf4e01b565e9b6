//! Shapes for streams. The entry of number `$n` has the ID `1700000$n-1`.

use super::{COLLECTION_SIZES, Group, shape, size};

#[rustfmt::skip]
pub const GROUPS: &[Group] = &[
    Group { name: "collections/stream", sizes: COLLECTION_SIZES,
            fill: "$rising XGROUP CREATE $s workers 0",
            each: "XADD $s 1700000#-1 event added job # data $e;", length: "XLEN $0", shapes: &[
        shape("XLEN $k"),
        shape("XRANGE $k - +"),
        shape("XRANGE $k 1700000$n + COUNT 10").variant("10"),
        shape("XREVRANGE $k + - COUNT 10"),
        shape("XREAD COUNT 10 STREAMS $k 1700000$n"),
        shape("XGROUP SETID $k workers 1700000$n; XREADGROUP GROUP workers ada COUNT 1 STREAMS $K >; \
               XACK $K workers 1700000$N-1"),
        shape("XGROUP SETID $k workers 0; XREADGROUP GROUP workers ada COUNT 7 STREAMS $K >; \
               XACK $K workers 7*(170000010000{i}-1)").variant("7"),
        shape("XCLAIM $k workers ada 0 1700000$n-1 FORCE; XPENDING $K workers; XACK $K workers 1700000$N-1"),
        shape("XNACK $k workers FAIL IDS 1 1700000$n-1 FORCE; XAUTOCLAIM $K workers ada 0 0; \
               XACK $K workers 1700000$N-1").or_empty(),
        shape("XGROUP CREATE $k other $; XGROUP DESTROY $K other"),
        shape("XGROUP CREATECONSUMER $k workers bob; XGROUP DELCONSUMER $K workers bob").or_zero(),
        shape("XINFO STREAM $k").or_zero(),
        shape("XINFO GROUPS $k").or_empty(),
        shape("XINFO CONSUMERS $k workers").or_empty(),
        shape("COPY $k $t; DEL $t"),
        shape("DUMP $k"),
        shape("RESTORE $t 0 {blob} REPLACE").given("DUMP $0"),
        shape("XSETID $k 1700000999999"),
        shape("XCFGSET $k IDMP-DURATION {100..999}"),
        shape("XADD $k MAXLEN $size * event added job $n data $e").variant("capped"),
    ]},
    Group { name: "collections/stream", sizes: &[size(1, 23), size(1, 300), size(1, 3000)],
            fill: "XADD $s * data $v", each: "", length: "XLEN $0", shapes: &[
        shape("XADD $t MAXLEN ~ 10000 * event added job {100000..999999} data {any}$v"),
        shape("XADD $t IDMP producer {10000000..99999999} MAXLEN ~ 10000 * data {any}$v").variant("idempotent").not_in_valkey(),
        shape("XADD $t * data $v; XTRIM $t MAXLEN 0"),
        shape("XADD $t 1-1 data $v; XDEL $t 1-1; DEL $t"),
        shape("XADD $t 1-1 data $v; XDELEX $t IDS 1 1-1; DEL $t"),
        shape("XADD $t 9000000000000-1 data $v; XIDMPRECORD $t producer once 9000000000000-1; DEL $t"),
        shape("XGROUP CREATE $t workers 0 MKSTREAM; XADD $t 1-1 data $v; \
               XREADGROUP GROUP workers ada STREAMS $t >; XACKDEL $t workers IDS 1 1-1; DEL $t"),
    ]},
];
