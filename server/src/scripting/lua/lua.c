/* Lua 5.1 as one unit, which lets the compiler inline across its files. They are included
 * unchanged, and macros redirect the few calls that must differ:
 *
 * - A string's hash covers all of it. Lua samples 32 bytes, so similar strings share one chain.
 * - A table can be sealed, after which scripts cannot change it.
 * - Whole numbers go to and from text without sprintf and strtod.
 *
 * The io, debug and package libraries are left out. */

#define luaall_c
#define LUA_CORE
#define LUA_LIB
#define LUA_USE_POSIX

#include <stdio.h>
#include <stdlib.h>

#include "lua.h"

/* LUA_NUMBER_FMT writes this many digits before it turns to an exponent. */
#define WHOLE_DIGITS_MAX 14

static void number_to_text(char *text, lua_Number number) {
  lua_Number size = fabs(number);
  if (!(size >= 1 && size < 1e14 && size == (lua_Number)(long long)size)) {
    lua_number2str(text, number);
    return;
  }
  char digits[WHOLE_DIGITS_MAX];
  int count = 0;
  for (unsigned long long rest = (long long)size; rest > 0; rest /= 10)
    digits[count++] = '0' + rest % 10;
  if (number < 0) *text++ = '-';
  while (count > 0) *text++ = digits[--count];
  *text = '\0';
}

static lua_Number text_to_number(const char *text, char **end) {
  const char *digits = text + (*text == '-'), *at = digits;
  long long size = 0;
  while (*at >= '0' && *at <= '9' && at - digits < WHOLE_DIGITS_MAX)
    size = size * 10 + (*at++ - '0');
  if (at == digits || *at != '\0') return lua_str2number(text, end);
  *end = (char *)at;
  return digits == text ? (lua_Number)size : -(lua_Number)size;
}

#undef lua_number2str
#define lua_number2str number_to_text
#undef lua_str2number
#define lua_str2number text_to_number

#include "lapi.c"
#include "lcode.c"
#include "ldebug.c"
#include "ldo.c"
#include "ldump.c"
#include "lfunc.c"
#include "lgc.c"
#include "llex.c"
#include "lmem.c"
#include "lobject.c"
#include "lopcodes.c"
#include "lparser.c"
#include "lstate.c"
#include "ltable.c"
#include "ltm.c"
#include "lundump.c"
#include "lzio.c"

static TString *unused_newlstr(lua_State *L, const char *bytes, size_t len);
#define luaS_newlstr unused_newlstr
#include "lstring.c"
#undef luaS_newlstr

/* Up to this length the hash is the one that Redis has, so that `pairs` and `cjson.encode` go
 * through names, UUIDs and digests in the same order. It takes a byte at a time. */
#define SHORT_STRING_MAX 40

/* The first field of `Shared`, to which the allocator's pointer leads. */
typedef unsigned (*LongHash)(const char *bytes, size_t len);

static unsigned hash_string(lua_State *L, const char *bytes, size_t len) {
  if (len > SHORT_STRING_MAX) return (*(LongHash *)G(L)->ud)(bytes, len);
  unsigned hash = len;
  while (len > 0) hash ^= (hash << 5) + (hash >> 2) + (unsigned char)bytes[--len];
  return hash;
}

static TString *luaS_newlstr(lua_State *L, const char *bytes, size_t len) {
  unsigned hash = hash_string(L, bytes, len);
  GCObject *link = G(L)->strt.hash[lmod(hash, G(L)->strt.size)];
  while (link && (link->ts.tsv.hash != hash || link->ts.tsv.len != len ||
                  memcmp(bytes, getstr(&link->ts), len) != 0))
    link = link->gch.next;
  if (!link) return newlstr(L, bytes, len, hash);
  /* The collector may have been about to sweep it. */
  if (isdead(G(L), link)) changewhite(link);
  return &link->ts;
}

/* The one bit of `marked` that the collector leaves alone. It is `SEALED` in layout.rs. */
#define SEALED_BIT 7

static Table *unsealed(lua_State *L, Table *table) {
  if (testbit(table->marked, SEALED_BIT)) luaG_runerror(L, "Attempt to modify a readonly table");
  return table;
}

static int unsealed_slot(lua_State *L, int slot) {
  const TValue *value = index2adr(L, slot);
  if (ttistable(value)) unsealed(L, hvalue(value));
  return slot;
}

/* These are all the ways in which a script can change a table. */
#define luaH_set(L, table, key) luaH_set(L, unsealed(L, table), key)
#include "lvm.c"
#undef luaH_set

#include "lauxlib.c"

/* Lua's pcall pushes its status without making room for it. */
static int pcall_leaving_room(lua_State *L, int arguments, int results, int handler) {
  int status = lua_pcall(L, arguments, results, handler);
  luaL_checkstack(L, 1, "too many results");
  return status;
}

#define lua_pcall pcall_leaving_room
#define lua_rawset(L, slot) lua_rawset(L, unsealed_slot(L, slot))
#define lua_rawseti(L, slot, index) lua_rawseti(L, unsealed_slot(L, slot), index)
#define lua_setmetatable(L, slot) lua_setmetatable(L, unsealed_slot(L, slot))
#include "lbaselib.c"
#include "ltablib.c"
#undef lua_pcall
#undef lua_rawset
#undef lua_rawseti
#undef lua_setmetatable

#include "lmathlib.c"
#include "loslib.c"
#include "lstrlib.c"

static void rawset_in(lua_State *L, void *slot) { lua_rawset(L, *(int *)slot); }

/* As lua_rawset, but says false where that would raise an error. */
int ebbcache_try_rawset(lua_State *L, int slot) {
  return luaD_rawrunprotected(L, rawset_in, &slot) == 0;
}
