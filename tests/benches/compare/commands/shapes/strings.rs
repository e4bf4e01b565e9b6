//! Shapes for strings and counters.

use super::{Group, STRING_SIZES, shape, size};

#[rustfmt::skip]
pub const GROUPS: &[Group] = &[
    Group { name: "strings", sizes: STRING_SIZES,
            fill: "SET $s $v", each: "", length: "STRLEN $0", shapes: &[
        shape("GET $k"),
        shape("MGET $k $k $k $k $k"),
        shape("STRLEN $k"),
        shape("GETRANGE $k $i -1"),
        shape("SUBSTR $k 3 14"),
        shape("DIGEST $k"),
        shape("SET $k $v"),
        shape("SET $k $v XX GET").variant("get"),
        shape("GETSET $k $v"),
        shape("MSET $k $v $k $v $k $v"),
        shape("SETRANGE $k 0 $e"),
        shape("APPEND $k $e; SET $K $v"),
        shape("GETDEL $k; SET $K $v"),
        shape("DELEX $k IFEQ $v; SET $K $v"),
        shape("DELIFEQ $k $v; SET $K $v"),
        shape("DEL $k; SETNX $K $v"),
        shape("DEL $k; MSETNX $K $v"),
    ]},
    Group { name: "strings", sizes: STRING_SIZES,
            fill: "SET $s $v EX 86400", each: "", length: "STRLEN $0", shapes: &[
        shape("SET $k $v EX {80000..89999}").variant("ex"),
        shape("SET $k $v KEEPTTL").variant("keepttl"),
        shape("SETEX $k {80000..89999} $v"),
        shape("PSETEX $k {80000000..89999999} $v"),
        shape("MSETEX 2 $k $v $k $v EX {80000..89999}"),
        shape("GETEX $k EX {80000..89999}"),
    ]},
    Group { name: "strings", sizes: &[size(200_000, 1)],
            fill: "SET $s 5000000000", each: "", length: "STRLEN $0", shapes: &[
        shape("INCR $k"),
        shape("DECR $k"),
        shape("INCRBY $k 17"),
        shape("DECRBY $k 17"),
        shape("INCREX $k BYINT 17 EX 86400"),
    ]},
    Group { name: "strings", sizes: &[size(200_000, 1)],
            fill: "SET $s 5000.5", each: "", length: "DBSIZE", shapes: &[
        shape("INCRBYFLOAT $k 1.25"),
    ]},
    // The cost is the product of the two lengths.
    Group { name: "strings", sizes: &[size(1000, 23), size(100, 150), size(10, 1500)],
            fill: "SET $s $v; SET $o z$v", each: "", length: "STRLEN $0", shapes: &[
        shape("LCS $k $o"),
    ]},
];
